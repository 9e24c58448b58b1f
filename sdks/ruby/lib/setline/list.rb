# frozen_string_literal: true

module Setline
  Page = Struct.new(:data, :next_cursor)

  # A list that fetches its pages as they are reached.
  class List
    include Enumerable

    def initialize(api, model, path, query)
      @api = api
      @model = model
      @path = path
      @query = query
    end

    # One page: the first, or the one at the list's cursor.
    def page = fetch(@query)

    def each(&)
      return to_enum unless block_given?

      current = page
      loop do
        current.data.each(&)
        return self unless current.next_cursor

        current = fetch(@query.merge(cursor: current.next_cursor))
      end
    end

    private

    def fetch(query)
      answer = @api.get(@path, query)
      Page.new(answer["data"].map { |item| @model.new(item) }, answer["nextCursor"])
    end
  end
end
