# frozen_string_literal: true

require_relative "support"

class VerifyTest < Minitest::Test
  ERRORS = { "invalid" => Setline::VerificationError, "misuse" => ArgumentError }.freeze

  JSON.parse(File.binread(ENV.fetch("SIGNATURE_VECTORS"))).each do |vector|
    define_method("test_#{vector["name"]}") do
      options = { now: Time.at(vector["now"]), brand: vector["brand"], tolerance: vector["tolerance"] }.compact
      text = vector["body"] || [vector["bodyHex"]].pack("H*")
      [text, text.b].each do |body|
        check = -> { Setline.verify(body, vector["headers"], vector["secrets"], **options) }
        vector["outcome"] == "valid" ? assert_nil(check.call) : assert_raises(ERRORS[vector["outcome"]], &check)
      end
    end
  end
end
