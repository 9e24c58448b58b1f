# frozen_string_literal: true

module Setline
  # An answer from the API, with a snake_case reader for each field.
  class Model
    class << self
      def names = @names ||= []

      def fields(*names) = names.each { |name| field(name) }

      # A `type` turns the field's JSON, or each item of its list, into a Time, a Hash or another model.
      def field(name, type = nil)
        key = name.to_s.gsub(/_(.)/) { Regexp.last_match(1).upcase }
        names << name
        define_method(name) { type ? convert(@json[key], type) : @json[key] }
      end
    end

    def initialize(json)
      @json = json
    end

    def to_h = self.class.names.to_h { |name| [name, public_send(name)] }

    def deconstruct_keys(_keys) = to_h

    def to_json(*args) = @json.to_json(*args)

    def ==(other) = other.instance_of?(self.class) && to_h == other.to_h

    def inspect = "#<#{self.class} #{to_h.map { |name, value| "#{name}=#{value.inspect}" }.join(", ")}>"

    private

    def convert(value, type)
      case value
      when Array then value.map { |item| convert(item, type) }
      when String then Time.iso8601(value)
      when Hash then type == Hash ? value.transform_keys { |key| snake_case(key) } : type.new(value)
      else value
      end
    end

    def snake_case(key) = key.gsub(/(?=[A-Z])/, "_").downcase.to_sym
  end
end
