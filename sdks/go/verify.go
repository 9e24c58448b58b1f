package setline

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Verifier checks that webhook requests come from Setline. Only Secrets is required.
type Verifier struct {
	Secrets   []string
	Tolerance time.Duration // how far a signature's time may be from now; 5 minutes by default
	Brand     string        // names the X-<Brand>-Signature header
	Now       func() time.Time
}

// Verify is [Verifier.Verify] with the default settings.
func Verify(body []byte, headers http.Header, secrets ...string) error {
	return Verifier{Secrets: secrets}.Verify(body, headers)
}

// Verify returns [ErrVerification] unless the request was signed lately with one of the secrets.
// The body must be as it arrived, before any parsing.
func (v Verifier) Verify(body []byte, headers http.Header) error {
	if len(v.Secrets) == 0 || slices.Contains(v.Secrets, "") {
		return errors.New("setline: a signing secret is missing")
	}
	named := map[string]string{}
	for name, values := range headers {
		named[strings.ToLower(name)] = strings.TrimSpace(strings.Join(values, " "))
	}
	brand := cmp.Or(v.Brand, "Setline")
	// The standard signature decides when it is there, because it also covers the id.
	claim := cmp.Or(standard(named, "webhook", body), standard(named, "svix", body), branded(named, brand, body))
	if claim == nil {
		return fmt.Errorf("%w: there is no webhook-signature or X-%s-Signature header", ErrVerification, brand)
	}

	now, tolerance := time.Now(), cmp.Or(v.Tolerance, 5*time.Minute)
	if v.Now != nil {
		now = v.Now()
	}
	seconds, err := strconv.ParseUint(claim.timestamp, 10, 62)
	if err != nil || now.Sub(time.Unix(int64(seconds), 0)).Abs() > tolerance {
		return fmt.Errorf("%w: the timestamp is not within %v of now", ErrVerification, tolerance)
	}
	if !slices.ContainsFunc(v.Secrets, claim.signedWith) {
		return fmt.Errorf("%w: no signature matches the body and the secret", ErrVerification)
	}
	return nil
}

type claim struct {
	timestamp  string
	signatures []string
	sign       func(secret string) string
}

func (c *claim) signedWith(secret string) bool {
	if trimmed := strings.TrimSpace(secret); strings.HasPrefix(trimmed, "whsec_") {
		secret = trimmed
	}
	expected := []byte(c.sign(secret))
	return slices.ContainsFunc(c.signatures, func(given string) bool { return hmac.Equal([]byte(given), expected) })
}

var standardSecret = regexp.MustCompile(`^whsec_((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}={0,2}|[A-Za-z0-9+/]{3}=?)?)$`)

func standard(headers map[string]string, prefix string, body []byte) *claim {
	id, timestamp, signature := headers[prefix+"-id"], headers[prefix+"-timestamp"], headers[prefix+"-signature"]
	if id == "" && signature == "" {
		return nil
	}
	return &claim{timestamp, strings.Fields(signature), func(secret string) string {
		key := []byte(secret)
		if match := standardSecret.FindStringSubmatch(secret); match != nil {
			key, _ = base64.RawStdEncoding.DecodeString(strings.TrimRight(match[1], "="))
		}
		return "v1," + base64.StdEncoding.EncodeToString(mac(key, id+"."+timestamp+".", body))
	}}
}

func branded(headers map[string]string, brand string, body []byte) *claim {
	parts := strings.Fields(strings.ReplaceAll(headers["x-"+strings.ToLower(brand)+"-signature"], ",", " "))
	if len(parts) == 0 {
		return nil
	}
	timestamp := ""
	if i := slices.IndexFunc(parts, func(part string) bool { return strings.HasPrefix(part, "t=") }); i >= 0 {
		timestamp = parts[i][len("t="):]
	}
	return &claim{timestamp, parts, func(secret string) string {
		return "v1=" + hex.EncodeToString(mac([]byte(secret), timestamp+".", body))
	}}
}

func mac(key []byte, prefix string, body []byte) []byte {
	hash := hmac.New(sha256.New, key)
	hash.Write([]byte(prefix))
	hash.Write(body)
	return hash.Sum(nil)
}
