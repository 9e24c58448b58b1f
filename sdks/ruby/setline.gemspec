# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = "setline"
  spec.version = "0.1.0"
  spec.summary = "Client library and webhook verifier for Setline"
  spec.authors = ["The Setline contributors"]
  spec.license = "MIT"
  spec.required_ruby_version = ">= 3.1"
  spec.files = Dir.glob(["lib/**/*.rb", "sig/**/*.rbs", "LICENSE", "README.md"], base: __dir__)
  spec.metadata["rubygems_mfa_required"] = "true"
end
