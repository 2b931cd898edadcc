//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"culvert/internal/testbed"
)

// A mysqlDatabase is a new database on MySQL or MariaDB.
type mysqlDatabase struct {
	liveDatabase
	server  *testbed.MySQLServer
	name    string
	mariadb bool
}

func newMySQLDatabase(t *testing.T, server *testbed.MySQLServer) *mysqlDatabase {
	t.Helper()
	name := strings.ReplaceAll(freshName(), "-", "_")
	noError(t, server.Exec(t.Context(), "", "CREATE DATABASE "+name))
	db, err := server.Open(name)
	noError(t, err)
	t.Cleanup(func() { db.Close() })
	d := &mysqlDatabase{t: t, db: db, prefix: name + ".", server: server, name: name}
	d.mariadb = strings.Contains(d.rows("SELECT VERSION()")[1][0], "MariaDB")
	return d
}

// onBothServers runs a test on MySQL and on MariaDB, side by side.
func onBothServers(t *testing.T, test func(t *testing.T, d *mysqlDatabase)) {
	for name, start := range map[string]func() (*testbed.MySQLServer, error){"MySQL": testbed.MySQL, "MariaDB": testbed.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, err := start()
			noError(t, err)
			test(t, newMySQLDatabase(t, server))
		})
	}
}

// job follows the whole database into a folder for each table. Its env and options override the defaults.
func (d *mysqlDatabase) job(env, options string) *job {
	if !strings.Contains(options, "table-") {
		options += fmt.Sprintf("\ntable-pattern = \"%s[.].*\"", d.name)
	}
	return newJob(d.t, fmt.Sprintf(`
env { job.mode = STREAMING, checkpoint.interval = 100, job.retry.interval.seconds = 1
  %s
}
source { MySQL-CDC { url = %q, username = %q, password = %q, schema-changes.enabled = true
  %s
} }
sink { LocalFile { path = ${out}"/${table_name}", file_format_type = parquet, schema_evolution_enabled = true } }`,
		env, d.server.JDBC(d.name), testbed.MySQLUser, testbed.MySQLPassword, options))
}

func (j *job) edit(old, replacement string) {
	text, err := os.ReadFile(j.file)
	noError(j.t, err)
	noError(j.t, os.WriteFile(j.file, []byte(strings.ReplaceAll(string(text), old, replacement)), 0o644))
}

// tool runs another command on the job, and returns all that it printed.
func (j *job) tool(wantCode int, words ...string) string {
	j.t.Helper()
	args := append(words, "-c", j.file, "-i", "out="+j.out)
	if words[0] != "check" && words[0] != "preview" {
		args = append(args, "--state-dir", j.state)
	}
	process, err := testbed.StartCulvert(args...)
	noError(j.t, err)
	if code := process.WaitFor(patience).Code; code != wantCode {
		j.t.Fatalf("culvert %v exited with %d:\n%s", words, code, process.Output())
	}
	return process.Output()
}

func countFilesOf(j *job, table string) int {
	files, _ := filepath.Glob(filepath.Join(j.out, table, "[^._]*.parquet"))
	return len(files)
}

// catchUp waits until a running job has published all that came before. Its pattern must take in zz_*.
func (d *mysqlDatabase) catchUp(j *job, r run) {
	d.t.Helper()
	mark := "zz_" + strings.ReplaceAll(freshName(), "-", "_")
	r.await("the start", func() bool { return strings.Contains(r.Output(), "reading the binlog") })
	// A table that is renamed into the job goes to the end of the snapshot's queue.
	d.exec("CREATE TABLE _mark_old (id int PRIMARY KEY)", "INSERT INTO _mark_old VALUES (1)", "RENAME TABLE _mark_old TO "+mark, "INSERT INTO "+mark+" VALUES (2)")
	r.await("the last change", func() bool { return countFilesOf(j, mark) > 0 })
}

// drain runs a job until it has caught up.
func (d *mysqlDatabase) drain(j *job) run {
	d.t.Helper()
	r := j.start()
	d.catchUp(j, r)
	r.stop()
	return r
}

func expectText(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q is not in:\n%s", part, output)
		}
	}
}
