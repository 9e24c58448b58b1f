# frozen_string_literal: true

# Prints events a second. sdks/bench runs it.
require "setline"

size, callers, seconds = ARGV.map(&:to_f)
client = Setline::Client.new
event = { user: "acme", event_type: "invoice.paid", payload: JSON.parse(ENV.fetch("PAYLOAD")) }

publish = lambda do
  next client.event.publish_batch("bench", [event] * size).count(&:id) if size > 1

  client.event.publish("bench", "acme", event)
  1
end

started = Time.now
threads = Array.new(callers) do
  Thread.new do
    accepted = 0
    accepted += publish.call while Time.now - started < seconds
    accepted
  end
end
puts threads.sum(&:value) / (Time.now - started)
