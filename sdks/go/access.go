package setline

import "context"

// Keys are API keys.
type Keys struct{ api *transport }

// Create gives the only answer that has the key itself.
func (r Keys) Create(ctx context.Context, input KeyInput) (*NewKey, error) {
	return send[NewKey](ctx, r.api, "POST", route{"keys"}, input)
}

func (r Keys) List(paging Paging) List[Key] {
	return List[Key]{r.api, route{"keys"}, paging}
}

func (r Keys) Get(ctx context.Context, key string) (*Key, error) {
	return get[Key](ctx, r.api, route{"keys", key}, nil)
}

// Current gets the key that this client uses.
func (r Keys) Current(ctx context.Context) (*Key, error) {
	return get[Key](ctx, r.api, route{"me"}, nil)
}

func (r Keys) Revoke(ctx context.Context, key string) error {
	return r.api.delete(ctx, route{"keys", key}, nil)
}

// PortalLinks are short-lived ways in for one user.
type PortalLinks struct{ api *transport }

func (r PortalLinks) Create(ctx context.Context, service, user string, input PortalLinkInput) (*PortalLink, error) {
	return send[PortalLink](ctx, r.api, "POST", ofUser(service, user, "portal_links"), input)
}

func (r PortalLinks) List(service, user string, paging Paging) List[Key] {
	return List[Key]{r.api, ofUser(service, user, "portal_links"), paging}
}

func (r PortalLinks) Revoke(ctx context.Context, service, user, link string) error {
	return r.api.delete(ctx, ofUser(service, user, "portal_links", link), nil)
}

// Audit is the log of who changed what.
type Audit struct{ api *transport }

// List spans everything in the key's scope.
func (r Audit) List(paging Paging) List[AuditEntry] {
	return List[AuditEntry]{r.api, route{"audit"}, paging}
}

func (r Audit) ListInService(service string, paging Paging) List[AuditEntry] {
	return List[AuditEntry]{r.api, ofService(service, "audit"), paging}
}
