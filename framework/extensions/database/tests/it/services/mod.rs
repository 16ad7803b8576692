//! Against real servers. Each takes seconds to set up, so a test goes through many checks.

mod mariadb;
mod postgres;
mod server;

use self::server::{CERTIFICATES, Kind, PASSWORD, Server, wait_until};
use crate::*;

fn outages(mut db: Server) {
    db.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT)");
    a_table_lock_goes_to_retry(&db);
    a_locked_row_holds_up_only_its_flowfile(&db);
    a_restart_mid_transfer_loses_and_repeats_nothing(&mut db);
    a_restart_mid_result_runs_the_query_again(&mut db);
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

fn a_locked_row_holds_up_only_its_flowfile(db: &Server) {
    let rival = db.rival("BEGIN; INSERT INTO t VALUES (2, 'in the way')");
    let put = db.put("UPSERT", "t", &[("Max Wait Time", "1 sec")]);
    (1..=4).for_each(|id| put.enqueue(&[], format!(r#"{{"id": {id}}}"#).as_bytes()));
    put.run().unwrap();
    assert_eq!(take_retry(&put, "time").text(), r#"{"id": 2}"#);
    drop(rival);
    assert_eq!(db.sql("SELECT id FROM t ORDER BY id; DELETE FROM t"), "1;3;4;");
}

/// The server ends while the rows are coming.
fn a_restart_mid_result_runs_the_query_again(db: &mut Server) {
    let (sleep, sleeping) = match db.kind {
        Kind::Postgres => {
            ("pg_sleep", "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        }
        Kind::MariaDb => (
            "sleep",
            "SELECT count(*) FROM information_schema.PROCESSLIST WHERE STATE = 'User sleep'",
        ),
    };
    db.sql("UPDATE t SET name = 'slow' WHERE id = 6000");
    let execute = db.execute(&[]);
    let query = format!("SELECT t.*, CASE name WHEN 'slow' THEN {sleep}(300) END AS pause FROM t");
    execute.enqueue(&[], query.as_bytes());
    std::thread::scope(|scope| {
        scope.spawn(|| execute.trigger().unwrap());
        wait_until(|| db.sql(sleeping) == "1;");
        db.crash();
    });
    assert_eq!((execute.queued(), execute.take("success").len()), (1, 0));
    db.launch();
    db.sql("UPDATE t SET name = 'quick' WHERE id = 6000");
    execute.unhide();
    execute.run().unwrap();
    assert_eq!(execute.take_one("success").text().lines().count(), 6000);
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
    let other = format!("{CERTIFICATES}/other-ca.pem");
    for parameters in [trusting(&other), format!("&{setting}={other}")] {
        db.reconnect(&parameters, PASSWORD);
        take_retry(db.put_sql(&[]).process(&[], "DELETE FROM t"), "UnknownIssuer");
    }
}
