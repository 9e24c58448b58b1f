package setline

import "slices"

// Scope is what a call looks through: a whole service, or one of its users. A user-scoped key needs [OneUser].
type Scope struct{ route route }

// WholeService spans all of a service's users.
func WholeService(service string) Scope { return Scope{ofService(service)} }

// OneUser spans only what belongs to that user.
func OneUser(service, user string) Scope { return Scope{ofUser(service, user)} }

func (s Scope) at(rest ...string) route { return slices.Concat(s.route, rest) }

func ofService(service string, rest ...string) route {
	return append(route{"services", service}, rest...)
}

func ofUser(service, user string, rest ...string) route {
	return append(ofService(service, "users", user), rest...)
}

func ofChannel(service, user, channel string, rest ...string) route {
	return append(ofUser(service, user, "channels", channel), rest...)
}
