# frozen_string_literal: true

# Client library and webhook verifier for Setline.
module Setline
  # Raises VerificationError unless one of the secrets signed the request within `tolerance` seconds of now.
  #
  # `body` is the request's body as it arrived, before any parsing. `headers` is a Hash, a Rack environment or
  # Rails' `request.headers`. `brand` names the X-<brand>-Signature header.
  def self.verify(body, headers, secrets, tolerance: 300, brand: "Setline", now: Time.now)
    raise ArgumentError, "pass the body unparsed" unless body.is_a?(String)

    secrets = Array(secrets).map(&:to_s)
    raise ArgumentError, "a signing secret is missing" if secrets.empty? || secrets.any?(&:empty?)

    Webhook.new(body, headers, brand).verify(secrets, tolerance, now)
  end

  # A request that claims to be from Setline.
  class Webhook
    STANDARD_SECRET = %r{\Awhsec_((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}={0,2}|[A-Za-z0-9+/]{3}=?)?)\z}
    Claim = Struct.new(:timestamp, :signatures, :sign)

    def initialize(body, headers, brand)
      @body = body
      @brand = brand
      @headers = headers.to_h.transform_keys { |name| name.to_s.downcase.tr("_", "-").delete_prefix("http-") }
    end

    def verify(secrets, tolerance, now)
      # The standard signature decides when it is there, because it also covers the id.
      claim = standard("webhook") || standard("svix") || branded
      refuse "there is no webhook-signature or X-#{@brand}-Signature header" unless claim
      refuse "the timestamp is not within #{tolerance} s of now" unless fresh?(claim.timestamp, tolerance, now)
      refuse "no signature matches the body and the secret" unless secrets.any? { |secret| signed?(claim, secret) }
    end

    private

    def refuse(reason) = raise(VerificationError, reason)

    def fresh?(timestamp, tolerance, now) = timestamp.match?(/\A\d+\z/) && (now.to_i - timestamp.to_i).abs <= tolerance

    def signed?(claim, secret)
      expected = claim.sign.call(secret.strip.start_with?("whsec_") ? secret.strip : secret)
      claim.signatures.any? { |signature| OpenSSL.secure_compare(signature, expected) }
    end

    def standard(prefix)
      id, timestamp, signature = %w[id timestamp signature].map { |word| header("#{prefix}-#{word}") }
      return if id.empty? && signature.empty?

      Claim.new(timestamp, signature.split, lambda do |secret|
        key = secret[STANDARD_SECRET, 1]&.unpack1("m") || secret
        "v1,#{[hmac(key, "#{id}.#{timestamp}.").digest].pack("m0")}"
      end)
    end

    def branded
      parts = header("x-#{@brand.downcase}-signature").split(",").map(&:strip)
      return if parts.empty?

      timestamp = parts.grep(/\At=/).first.to_s.delete_prefix("t=")
      Claim.new(timestamp, parts, ->(secret) { "v1=#{hmac(secret, "#{timestamp}.").hexdigest}" })
    end

    def header(name) = Array(@headers[name]).join(" ").b.strip

    def hmac(key, prefix) = OpenSSL::HMAC.new(key, "SHA256") << prefix << @body
  end
  private_constant :Webhook
end
