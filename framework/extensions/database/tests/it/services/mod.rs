//! Against real servers. Each takes seconds to set up, so a test goes through many checks.

mod mariadb;
mod postgres;
mod server;

use self::server::{CERTIFICATES, Kind, PASSWORD, Server, wait_until};
use crate::*;

fn outages(mut db: Server) {
    db.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)");
    a_table_lock_goes_to_retry(&db);
    a_restart_mid_transfer_loses_and_repeats_nothing(&mut db);
    a_wrong_password_is_named_and_not_shown(&mut db);
    certificates_are_verified_on_request(&mut db);
}

#[test]
fn postgres_in_an_outage() {
    outages(Server::new(Kind::Postgres));
}

#[test]
fn mariadb_in_an_outage() {
    outages(Server::new(Kind::MariaDb));
}

fn a_table_lock_goes_to_retry(db: &Server) {
    let is_postgres = db.kind == Kind::Postgres;
    let rival = db.rival(if is_postgres { "BEGIN; LOCK TABLE t" } else { "LOCK TABLES t WRITE" });
    for statement in ["INSERT", "UPSERT"] {
        let put = db.put(statement, "t", &[("Max Wait Time", "100 millis")]);
        // On a slow machine, the time for the whole statement may run out first.
        take_retry(put.process(&[], numbered(3)), "time");
    }
    drop(rival);
    db.put("UPSERT", "t", &[]).process(&[], numbered(3)).take_one("success");
    assert_eq!(db.sql("SELECT count(*) FROM t; DELETE FROM t"), "3;");
}

fn a_restart_mid_transfer_loses_and_repeats_nothing(db: &mut Server) {
    let waiting = match db.kind {
        Kind::Postgres => "SELECT count(*) FROM pg_locks WHERE NOT granted",
        Kind::MariaDb => "SELECT count(*) FROM information_schema.INNODB_LOCK_WAITS",
    };
    let (put, execute) = (db.put("INSERT", "t", &[("Max Wait Time", "5 min")]), db.execute(&[]));
    // The transfer stops at this row, with thousands before it.
    let rival = db.rival("BEGIN; INSERT INTO t VALUES (4500, 'in the way')");
    std::thread::scope(|scope| {
        scope.spawn(|| put.process(&[], numbered(6000)));
        wait_until(|| db.sql(waiting) == "1;");
        db.crash();
    });
    drop(rival);
    let output = take_retry(&put, "");
    take_retry(put.process(&[], &output.content), "cannot connect to jdbc:");
    assert!(!put.observed().yields.is_empty());
    execute.enqueue(&[], b"SELECT count(*) AS n FROM t");
    execute.trigger().unwrap();
    assert_eq!(execute.queued(), 1);

    db.launch();
    put.process(&[], &output.content).take_one("success");
    assert_eq!(db.sql("SELECT count(*), sum(id) FROM t"), "6000|18003000;");
    // A connection that died while it was idle is replaced unnoticed.
    db.crash();
    db.launch();
    std::thread::sleep(std::time::Duration::from_millis(500));
    execute.unhide();
    execute.run().unwrap();
    assert_eq!(execute.take_one("success").values(&["executesql.row.count"]), "1");
}

fn a_wrong_password_is_named_and_not_shown(db: &mut Server) {
    db.reconnect("&password=hunter3", "hunter4");
    let put = db.put_sql(&[]);
    let words =
        if db.kind == Kind::Postgres { "password authentication failed" } else { "Access denied" };
    let output = take_retry(put.process(&[], "DELETE FROM t"), words);
    assert_has(&put.observed().logs[0].1, words);
    assert!(!format!("{:?} {output:?}", put.observed()).contains("hunter"));
}

fn certificates_are_verified_on_request(db: &mut Server) {
    let (setting, encrypted) = match db.kind {
        Kind::Postgres => {
            ("sslrootcert", "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
        }
        Kind::MariaDb => ("serverSslCert", "SHOW SESSION STATUS LIKE 'Ssl_version'"),
    };
    let trusting = |file: &str| format!("&sslmode=verify-full&{setting}={file}");
    let verified = trusting(db.path("ca.pem").to_str().unwrap());
    for (parameters, is_encrypted) in [("", true), ("&sslmode=disable", false), (&verified, true)] {
        db.reconnect(parameters, PASSWORD);
        assert_eq!(db.query(encrypted, &[]).contains("TLSv1"), is_encrypted, "{parameters}");
    }
    db.reconnect(&trusting(&format!("{CERTIFICATES}/other-ca.pem")), PASSWORD);
    take_retry(db.put_sql(&[]).process(&[], "DELETE FROM t"), "UnknownIssuer");
}
