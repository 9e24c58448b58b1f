package setline

import (
	"context"
	"iter"
)

// Page is one page of a list.
type Page[T any] struct {
	Data       []T    `json:"data"`
	NextCursor string `json:"nextCursor"` // empty on the last page
}

// List fetches its pages as they are reached.
type List[T any] struct {
	api    *transport
	route  route
	filter any
}

// Page fetches one page: the first, or the one at the filter's Cursor.
func (l List[T]) Page(ctx context.Context) (*Page[T], error) {
	return get[Page[T]](ctx, l.api, l.route, encodeQuery(l.filter))
}

// All yields every item. An error ends it.
func (l List[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		query := encodeQuery(l.filter)
		for {
			page, err := get[Page[T]](ctx, l.api, l.route, query)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page.Data {
				if !yield(item, nil) {
					return
				}
			}
			if page.NextCursor == "" {
				return
			}
			query.Set("cursor", page.NextCursor)
		}
	}
}

// Collect fetches every item.
func (l List[T]) Collect(ctx context.Context) ([]T, error) {
	var items []T
	for item, err := range l.All(ctx) {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
