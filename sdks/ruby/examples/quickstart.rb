# frozen_string_literal: true

# Sets up a service, publishes an event, receives it and verifies it.
require "setline"
require "socket"

receiver = TCPServer.new("127.0.0.1", 0)

client = Setline::Client.new # reads SETLINE_URL and SETLINE_API_KEY
shop = client.service.create(name: "ruby-shop-#{SecureRandom.hex(4)}")
client.event_type.create(shop.id, name: "invoice.paid")
client.user.create(shop.id, name: "acme")
channel = client.channel.create(shop.id, "acme", url: "http://127.0.0.1:#{receiver.addr[1]}/",
                                                 event_types: ["invoice.*"])

client.event.publish(shop.id, "acme", event_type: "invoice.paid", payload: { amount: 42 })

# Ruby comes with no web server. In Rails these are request.headers and request.raw_post.
socket = receiver.accept
headers = socket.gets("\r\n\r\n").split("\r\n").drop(1).to_h { |line| line.split(": ", 2) }
body = socket.read(headers.transform_keys(&:downcase)["content-length"].to_i)

Setline.verify(body, headers, channel.secret) # raises if the request is not Setline's
socket.write("HTTP/1.1 204 No Content\r\n\r\n")

message = JSON.parse(body)
puts "verified #{message["event"]} of #{message["data"]["amount"]}"
