# frozen_string_literal: true

module Setline
  # JSON text to send as it is, so that key order, spacing and the spelling of numbers are kept.
  class RawJson
    def initialize(text)
      # A request body or a file read as binary holds UTF-8 without saying so.
      @text = text.encoding == Encoding::BINARY ? text.dup.force_encoding("UTF-8") : text.encode("UTF-8")
      # Text that is not exactly one value could add fields to the request around it.
      JSON.parse(@text, max_nesting: false)
    end

    def to_json(*) = @text
  end
end
