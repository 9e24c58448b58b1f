package setline_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"testing"
	"time"

	"setline"
)

func TestSignatureVectors(t *testing.T) {
	var vectors []struct {
		Name, Outcome, Body, BodyHex, Brand string
		Secrets                             []string
		Headers                             map[string]string
		Now, Tolerance                      int64
	}
	check(json.Unmarshal(must(os.ReadFile(os.Getenv("SIGNATURE_VECTORS"))), &vectors))
	for _, vector := range vectors {
		t.Run(vector.Name, func(t *testing.T) {
			headers := http.Header{}
			for name, value := range vector.Headers {
				headers[name] = []string{value}
			}
			err := setline.Verifier{
				Secrets:   vector.Secrets,
				Brand:     vector.Brand,
				Tolerance: time.Duration(vector.Tolerance) * time.Second,
				Now:       func() time.Time { return time.Unix(vector.Now, 0) },
			}.Verify(append([]byte(vector.Body), must(hex.DecodeString(vector.BodyHex))...), headers)
			equal(t, err == nil, vector.Outcome == "valid")
			equal(t, errors.Is(err, setline.ErrVerification), vector.Outcome == "invalid")
		})
	}
}
