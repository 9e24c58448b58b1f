# frozen_string_literal: true

module Setline
  # Keeps connections open between calls, and lends each to one thread at a time.
  class Connections
    FAILURES = [IOError, SystemCallError, SocketError, OpenSSL::SSL::SSLError, Net::HTTPBadResponse, Zlib::Error].freeze

    def initialize(uri, timeout)
      @uri = uri
      @options = { use_ssl: uri.scheme == "https", max_retries: 0,
                   open_timeout: timeout, read_timeout: timeout, write_timeout: timeout }
      @lock = Mutex.new
      # By process, because a forked worker must not read answers from its parent's connections.
      @idle = Hash.new { |idle, process| idle[process] = [] }
    end

    def request(method, path, body, headers)
      borrow { |http| whole(http.send_request(method, @uri.path + path, body, headers)) }
    rescue Net::OpenTimeout, Net::ReadTimeout, Net::WriteTimeout
      raise TimeoutError, "no answer from #{@uri} in #{@options[:read_timeout]} s"
    rescue *FAILURES => e
      raise NetworkError, "no answer from #{@uri}: #{e.message}"
    end

    private

    def borrow
      http = @lock.synchronize { @idle[Process.pid].pop } || Net::HTTP.start(@uri.hostname, @uri.port, **@options)
      response = yield http
      @lock.synchronize { @idle[Process.pid].push(http) }
      response
    end

    # Net::HTTP passes off the start of a body as all of it.
    def whole(response)
      raise EOFError, "the answer was cut off" if response.body.to_s.bytesize < response.content_length.to_i

      response
    end
  end
end
