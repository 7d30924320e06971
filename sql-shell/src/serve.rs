//! `icesql serve`: from the flags to a running server.

use std::env::VarError;
use std::net::SocketAddr;

use sql_server::{Limits, Options, Server, TlsFiles, User};
use tracing::level_filters::LevelFilter;

use crate::args::ServeArgs;
use crate::engine::Opened;
use crate::error::{Error, Result};
use crate::text::{self, note};
use crate::{interrupt, logging};

const FIRST_USER: &str = "icesql";
const PASSWORD_VARIABLE: &str = "ICESQL_PASSWORD";

pub(crate) async fn run(args: &ServeArgs) -> Result<()> {
    // The engine's spans would bury the statements.
    let engine_level =
        if args.log_level == LevelFilter::INFO { LevelFilter::WARN } else { args.log_level };
    logging::install(engine_level, args.log_level);
    let (password, is_generated) = match std::env::var(PASSWORD_VARIABLE) {
        Ok(password) if !password.is_empty() => (password, false),
        Ok(_) | Err(VarError::NotPresent) => (sql_server::random_password(), true),
        Err(VarError::NotUnicode(_)) => {
            return Err(Error::Usage(format!("{PASSWORD_VARIABLE} is not UTF-8")));
        }
    };
    let stop = interrupt::stop_signal().map_err(Error::System)?;
    let mut opened = Opened::new(&args.engine).await?;
    let mut users =
        vec![User { name: FIRST_USER.to_owned(), password: password.clone(), read_only: false }];
    users.append(&mut opened.users);
    users.iter_mut().for_each(|user| user.read_only |= args.engine.read_only);
    let server = Server::bind(opened.engine.clone(), options(args, users)).await;
    let server = server.map_err(|error| match error {
        sql_server::Error::Options(message) => Error::Usage(message),
        other => Error::failed(other.to_string()),
    })?;
    let catalog = opened
        .engine
        .catalogs()
        .first()
        .map(|catalog| catalog.name().to_owned())
        .unwrap_or_default();
    announce(
        &server,
        &text::escape(&catalog),
        args.tls_cert.is_some(),
        is_generated.then_some(&password),
    );
    server.run(stop).await;
    Ok(())
}

fn options(args: &ServeArgs, users: Vec<User>) -> Options {
    let (postgres_port, rest_port) = match (args.postgres, args.rest) {
        (None, None) => (Some(5432), Some(8181)),
        given => given,
    };
    let tls = args.tls_cert.clone().zip(args.tls_key.clone());
    Options {
        address: args.bind,
        postgres_port,
        rest_port,
        users,
        tls: tls.map(|(certificate, key)| TlsFiles { certificate, key }),
        allowed_folders: args.allow_folder.clone(),
        maintain_every: args.maintain_every,
        refresh_every: args.refresh_every,
        limits: Limits {
            connections: args.max_connections.into(),
            message_bytes: args.max_message_size,
            statement: args.statement_timeout,
            idle_transaction: args.idle_transaction_timeout,
            drain: args.drain_timeout,
        },
    }
}

fn announce(server: &Server, catalog: &str, has_tls: bool, generated: Option<&String>) {
    let postgres = |address: SocketAddr| {
        format!("PostgreSQL    postgresql://{FIRST_USER}@{address}/{catalog}")
    };
    let rest = |address: SocketAddr| {
        format!("Iceberg REST  {}://{address}", if has_tls { "https" } else { "http" })
    };
    let password = match generated {
        Some(password) => {
            format!("{password}  (generated for this run; set {PASSWORD_VARIABLE} to choose one)")
        }
        None => format!("as in {PASSWORD_VARIABLE}"),
    };
    let lines =
        server.postgres_address().map(postgres).into_iter().chain(server.rest_address().map(rest));
    let login = [format!("User          {FIRST_USER}"), format!("Password      {password}")];
    note(&lines.chain(login).collect::<Vec<_>>().join("\n"));
    note("The password is also the REST token. Ctrl-C stops the server.");
}
