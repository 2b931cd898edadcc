package mysql

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"culvert/internal/jdbc"
	"culvert/internal/retry"
)

const (
	// queryPatience is the longest silence in the answer to a query.
	queryPatience = 10 * time.Minute
	// sessionSettings have values sent as they are stored, and let a stalled sink keep the server waiting.
	sessionSettings = "SET NAMES utf8mb4, character_set_results = NULL, time_zone = '+00:00', sql_mode = '', autocommit = 1, " +
		"sql_select_limit = 18446744073709551615, net_write_timeout = 86400, wait_timeout = 86400"
)

// A session is one connection, for one goroutine. After the login it reads packets itself, without copying them.
type session struct {
	conn    *client.Conn
	mariadb bool
	in      *bufio.Reader
	silence time.Duration
	release func() bool
	// left is what remains of the current packet, and continued says that another one carries on its payload.
	left      int
	continued bool
	scratch   []byte
}

// connect returns a session that ends with ctx.
func (e *endpoint) connect(ctx context.Context) (*session, error) {
	s, err := e.login(ctx, e.tls.Mode != jdbc.Disabled)
	// go-mysql has no other sign of this.
	if err != nil && strings.Contains(err.Error(), "does not support TLS") {
		if e.tls.Mode != jdbc.Preferred {
			return nil, e.tls.NotOffered()
		}
		s, err = e.login(ctx, false)
	}
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return nil, e.tls.Untrusted(err)
	case hasCode(err, wire.ER_ACCESS_DENIED_ERROR):
		return nil, retry.Permanent(fmt.Errorf("%s: %w: check username and password", e.addr, err))
	case err != nil:
		return nil, fmt.Errorf("connect to %s: %w", e.addr, err)
	}
	limit := "max_execution_time"
	if s.mariadb {
		limit = "max_statement_time"
	}
	if err := s.exec(sessionSettings + ", " + limit + " = 0"); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (e *endpoint) login(ctx context.Context, secure bool) (*session, error) {
	var config *tls.Config
	var err error
	if secure {
		if config, err = e.tls.Config(); err != nil {
			return nil, retry.Permanent(err)
		}
	}
	socket, err := (&net.Dialer{Timeout: e.options.Timeout}).DialContext(ctx, "tcp", e.addr)
	if err != nil {
		return nil, err
	}
	s := &session{silence: queryPatience, release: context.AfterFunc(ctx, func() { socket.Close() })}
	_ = socket.SetDeadline(time.Now().Add(e.options.Timeout)) // a closed socket fails the login anyway
	dial := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	s.conn, err = client.ConnectWithDialer(ctx, "tcp", e.addr, e.options.Username, string(e.options.Password), "", dial, func(c *client.Conn) error {
		c.SetTLSConfig(config)
		c.UnsetCapability(wire.CLIENT_QUERY_ATTRIBUTES)
		c.UnsetCapability(wire.CLIENT_DEPRECATE_EOF)
		return nil
	})
	if err != nil {
		s.release()
		socket.Close()
		return nil, err
	}
	s.mariadb = strings.Contains(s.conn.GetServerVersion(), "MariaDB")
	s.in = bufio.NewReaderSize(patientReader{s}, 256<<10)
	return s, nil
}

type patientReader struct{ *session }

func (r patientReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(r.silence)); err != nil {
		return 0, err
	}
	n, err := r.conn.Read(p)
	if errors.Is(err, io.EOF) {
		err = errors.New("the server closed the connection")
	}
	return n, err
}

func (s *session) close() {
	s.release()
	s.conn.Close()
}

func hasCode(err error, codes ...uint16) bool {
	var refusal *wire.MyError
	return errors.As(err, &refusal) && slices.Contains(codes, refusal.Code)
}

func isDenied(err error) bool {
	return hasCode(err, wire.ER_ACCESS_DENIED_ERROR, wire.ER_DBACCESS_DENIED_ERROR, wire.ER_TABLEACCESS_DENIED_ERROR,
		wire.ER_COLUMNACCESS_DENIED_ERROR, wire.ER_SPECIFIC_ACCESS_DENIED_ERROR)
}

// query returns a small result. A null is empty.
func (s *session) query(statement string) (rows [][]string, err error) {
	err = s.stream(statement, func(row []byte) error {
		var values []string
		for len(row) > 0 {
			var field []byte
			field, row = nextField(row)
			values = append(values, string(field))
		}
		rows = append(rows, values)
		return nil
	})
	return rows, err
}

// queryRow is query for a statement that always gives one row.
func (s *session) queryRow(statement string) ([]string, error) {
	rows, err := s.query(statement)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New("the server gave no row")
	}
	return rows[0], nil
}

func (s *session) exec(statements ...string) error {
	for _, statement := range statements {
		if _, err := s.query(statement); err != nil {
			return err
		}
	}
	return nil
}

// quoteText spells a string so that nothing in it needs escaping.
func quoteText(text string) string { return fmt.Sprintf("_utf8mb4 x'%x'", text) }
