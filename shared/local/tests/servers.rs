//! The private servers, run for real.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Result, ensure};
use setline_local::{Mailpit, Postgres, RabbitMq, RabbitMqOptions, Scratch, free_port};

fn psql(postgres: &Postgres, url: &str, sql: &str) -> Result<String> {
    let output = Command::new(postgres.program("psql")).args(["-XAtwc", sql, url]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

#[test]
fn a_reserved_port_is_not_given_out_again() -> Result<()> {
    let ports = (0..200).map(|_| free_port()).collect::<Result<Vec<_>>>()?;
    assert_eq!(ports.iter().map(|port| port.number()).collect::<HashSet<_>>().len(), ports.len());
    Ok(())
}

#[tokio::test]
async fn postgres_keeps_its_data_in_a_closed_folder() -> Result<()> {
    let scratch = Scratch::new()?;
    fs::set_permissions(scratch.path(), Permissions::from_mode(0o700))?;
    let dir = scratch.path().join("my données");
    let mut postgres = Postgres::start(&dir).await?;
    psql(&postgres, &postgres.url(), "create table kept as select 7 as n")?;
    assert!(psql(&postgres, &postgres.url().replace(postgres.password(), "wrong"), "select 1").is_err());

    let refusal = Postgres::start(&dir).await.err().expect("a second start must fail");
    assert!(refusal.to_string().contains("is in use"), "{refusal}");

    postgres.kill().await?;
    postgres.restart().await?;
    assert_eq!(psql(&postgres, &postgres.url(), "select n from kept")?, "7");

    drop(postgres);
    let postgres = Postgres::start(&dir).await?;
    assert_eq!(psql(&postgres, &postgres.url(), "select n, current_setting('fsync') from kept")?, "7|on");
    assert_eq!(fs::metadata(scratch.path())?.permissions().mode() & 0o777, 0o700);
    Ok(())
}

#[tokio::test]
async fn rabbitmq_comes_back_with_its_data_or_empty() -> Result<()> {
    let scratch = Scratch::new()?;
    let options = RabbitMqOptions { vhosts: vec!["predefined".into()], ..Default::default() };
    let mut rabbit = RabbitMq::start_with(scratch.path().join("my données"), &options).await?;
    assert!(!rabbit.ctl(&["list_users"]).await?.contains("guest"));
    rabbit.ctl(&["add_vhost", "added"]).await?;

    rabbit.restart().await?;
    assert!(rabbit.ctl(&["list_vhosts"]).await?.contains("added"));

    rabbit.restart_empty().await?;
    let vhosts = rabbit.ctl(&["list_vhosts"]).await?;
    assert!(vhosts.contains("predefined") && !vhosts.contains("added"), "{vhosts}");
    Ok(())
}

#[tokio::test]
async fn rabbitmq_nodes_form_a_cluster() -> Result<()> {
    let scratch = Scratch::new()?;
    let nodes = RabbitMq::start_cluster(scratch.path(), 3, &RabbitMqOptions::default()).await?;
    let members = nodes[0].ctl(&["eval", "length(rabbit_nodes:all_running())."]).await?;
    assert_eq!(members.trim(), "3");
    Ok(())
}

#[tokio::test]
async fn a_failed_start_quotes_the_log() -> Result<()> {
    let scratch = Scratch::new()?;
    let options = RabbitMqOptions { config: vec!["no_such_setting = 1".into()], ..Default::default() };
    let failure = RabbitMq::start_with(scratch.path(), &options).await.err().expect("the start must fail");
    assert!(failure.to_string().contains("no_such_setting"), "{failure}");
    Ok(())
}

#[tokio::test]
async fn mailpit_wants_a_login() -> Result<()> {
    let scratch = Scratch::new()?;
    let mailpit = Mailpit::start(scratch.path(), &[]).await?;
    let mut smtp = TcpStream::connect(("127.0.0.1", mailpit.port()))?;
    smtp.write_all(b"EHLO test\r\nMAIL FROM:<a@example.com>\r\nQUIT\r\n")?;
    let mut answers = String::new();
    smtp.read_to_string(&mut answers)?;
    assert!(answers.contains("\r\n530 "), "{answers}");
    Ok(())
}
