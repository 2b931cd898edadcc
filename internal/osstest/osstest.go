// Package osstest serves an in-memory bucket that behaves as Aliyun OSS is documented to, where that
// differs from S3. It checks V4 signatures, reports CRC64, and refuses what OSS refuses.
package osstest

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"hash/crc64"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"culvert/internal/s3test"
)

// What requests must be signed with.
const (
	Region       = "cn-hangzhou"
	AccessKey    = "test-id"
	AccessSecret = "test-secret"
	Token        = "test-token"
)

const minPartBytes = 100 << 10

// Server is a running bucket. Faults and inspection are those of the S3 bucket that holds its objects.
type Server struct {
	*s3test.Server
	// Versioned makes x-oss-forbid-overwrite void.
	Versioned atomic.Bool
	// SmallParts lifts the least size of a part.
	SmallParts atomic.Bool
	// Garble is how many of the next bodies are damaged on their way to the server.
	Garble atomic.Int32

	// creating makes one step of finding a name free and taking it, as it is on OSS.
	creating  sync.Mutex
	objects   http.Handler
	partSizes sync.Map // by upload id and part number
}

// Start returns a server that ends with the test.
func Start(t testing.TB) *Server {
	s := new(Server)
	s.Server = s3test.StartBehind(t, func(objects http.Handler) http.Handler {
		s.objects = objects
		return http.HandlerFunc(s.serve)
	})
	return s
}

// Options returns the lines of a job file that reach the bucket.
func (s *Server) Options() string {
	return fmt.Sprintf("bucket = \"oss://%s\"\nendpoint = %q\nregion = %s\naccess_key = %s\naccess_secret = %s\nsecurity_token = %s\n",
		s3test.Bucket, s.URL, Region, AccessKey, AccessSecret, Token)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if r.Header.Get("X-Oss-Forbid-Overwrite") == "true" {
		s.creating.Lock()
		defer s.creating.Unlock()
	}
	if status, code := s.refusal(r, body); status != 0 {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>refused</Message></Error>", code)
		return
	}
	if r.Method == http.MethodPut {
		if len(body) > 0 && s.Garble.Load() > 0 && s.Garble.Add(-1) >= 0 {
			body[0]++
		}
		w.Header().Set("X-Oss-Hash-Crc64ecma", strconv.FormatUint(crc64.Checksum(body, crc64.MakeTable(crc64.ECMA)), 10))
		s.partSizes.Store(r.URL.Query().Get("uploadId")+"/"+r.URL.Query().Get("partNumber"), len(body))
	}
	if r.Header.Get("X-Oss-Range-Behavior") != "standard" { // only a range within the object would count
		r.Header.Del("Range")
	}
	r.Header.Del("Authorization")
	rename(r.Header, "X-Oss-Meta-", "X-Amz-Meta-")
	rename(r.Header, "X-Oss-Copy-", "X-Amz-Copy-")
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.objects.ServeHTTP(&reply{ResponseWriter: w, encoded: r.URL.Query().Get("encoding-type") == "url"}, r)
	if r.Method == http.MethodHead { // its header is not sent before the handler returns
		rename(w.Header(), "X-Amz-Meta-", "X-Oss-Meta-")
	}
}

func (s *Server) refusal(r *http.Request, body []byte) (status int, code string) {
	upload := r.URL.Query().Get("uploadId")
	completes := r.Method == http.MethodPost && upload != ""
	switch {
	case r.Header.Get("Authorization") != authorization(r):
		return http.StatusForbidden, "SignatureDoesNotMatch"
	case r.Header.Get("X-Oss-Security-Token") != Token:
		return http.StatusForbidden, "InvalidAccessKeyId"
	case r.ContentLength < 0 || len(r.Trailer) > 0 || r.Method != http.MethodGet && r.Header.Get("If-None-Match") != "":
		return http.StatusBadRequest, "NotImplemented"
	case r.Header.Get("X-Oss-Forbid-Overwrite") == "true" && !s.Versioned.Load() && s.Has(strings.TrimPrefix(r.URL.Path, "/"+s3test.Bucket+"/")):
		return http.StatusConflict, "FileAlreadyExists"
	case completes && !s.SmallParts.Load():
		for part := 1; part < bytes.Count(body, []byte("<Part>")); part++ {
			if size, known := s.partSizes.Load(fmt.Sprint(upload, "/", part)); known && size.(int) < minPartBytes {
				return http.StatusBadRequest, "EntityTooSmall"
			}
		}
	}
	return 0, ""
}

// authorization returns the V4 header that a request must carry.
func authorization(r *http.Request) string {
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	var query []string
	for _, name := range slices.Sorted(maps.Keys(r.URL.Query())) {
		query = append(query, strings.TrimSuffix(escape(name)+"="+escape(r.URL.Query().Get(name)), "="))
	}
	var headers strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		if lower := strings.ToLower(name); strings.HasPrefix(lower, "x-oss-") || lower == "content-type" || lower == "content-md5" {
			fmt.Fprintf(&headers, "%s:%s\n", lower, r.Header.Get(name))
		}
	}
	request := strings.Join([]string{
		r.Method, strings.ReplaceAll(escape(r.URL.Path), "%2F", "/"), strings.Join(query, "&"), headers.String(), "", "UNSIGNED-PAYLOAD",
	}, "\n")
	date, _ := http.ParseTime(r.Header.Get("Date"))
	steps := []string{date.Format("20060102"), Region, "oss", "aliyun_v4_request"}
	scope := strings.Join(steps, "/")
	signature := []byte("aliyun_v4" + AccessSecret)
	for _, step := range append(steps, fmt.Sprintf("OSS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("Date"), scope, sha256.Sum256([]byte(request)))) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(step))
		signature = mac.Sum(nil)
	}
	return fmt.Sprintf("OSS4-HMAC-SHA256 Credential=%s/%s,Signature=%x", AccessKey, scope, signature)
}

func rename(header http.Header, from, to string) {
	for name, values := range maps.Clone(header) {
		if rest, ok := strings.CutPrefix(http.CanonicalHeaderKey(name), from); ok {
			delete(header, name)
			header[to+rest] = values
		}
	}
}

// reply escapes the keys of a listing that asks for it.
type reply struct {
	http.ResponseWriter
	encoded bool
}

func (w *reply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *reply) Write(p []byte) (int, error) {
	if !w.encoded {
		return w.ResponseWriter.Write(p)
	}
	_, err := strings.NewReplacer("%", "%25", "+", "%2B").WriteString(w.ResponseWriter, string(p))
	return len(p), err
}
