//! The calls of Hive's Thrift interface that a catalog needs. They block.

use std::io::{BufReader, BufWriter};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol,
};

use super::ids::{alter_table, lock, table};
use super::wire::{Struct, Value};
use crate::catalog::http::{Failure, first_line};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(90);
const READ_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_LOCK_PAUSE: Duration = Duration::from_secs(1);
/// Where a reply holds its result. Every other field is an exception.
const RESULT: i16 = 0;
/// The first field of every exception, and the only argument of many calls.
pub(super) const FIRST: i16 = 1;

/// A call's result, or the exception that it threw, by its field id in the reply.
pub(super) enum Outcome {
    Returned(Option<Value>),
    Threw(i16, String),
}

impl Outcome {
    /// The result. Any exception is a failure that changed nothing.
    pub(super) fn value(self) -> Result<Option<Value>, Failure> {
        match self {
            Self::Returned(value) => Ok(value),
            Self::Threw(_, message) => Err(message.into()),
        }
    }

    /// The struct that was returned, or `None` after the exception `missing`.
    pub(super) fn found(self, missing: i16) -> Result<Option<Struct>, Failure> {
        match self {
            Self::Threw(id, _) if id == missing => Ok(None),
            other => Ok(other.value()?.as_ref().and_then(Value::as_struct).cloned()),
        }
    }
}

pub(super) struct Client {
    address: String,
    stream: TcpStream,
    input: TBinaryInputProtocol<BufReader<TcpStream>>,
    output: TBinaryOutputProtocol<BufWriter<TcpStream>>,
}

impl Client {
    /// Connects to the first of the metastore's servers that answers.
    pub(super) fn connect(addresses: &[String]) -> Result<Self, Failure> {
        let mut failures = Vec::new();
        for address in addresses {
            match Self::connect_to(address) {
                Ok(client) => return Ok(client),
                Err(cause) => failures.push(format!("cannot connect to {address}: {cause}")),
            }
        }
        Err(failures.join("; ").into())
    }

    fn connect_to(address: &str) -> std::io::Result<Self> {
        let unknown = Err(std::io::Error::other("the host has no address"));
        let connect = |earlier: std::io::Result<_>, socket| {
            earlier.or_else(|_| TcpStream::connect_timeout(&socket, CONNECT_TIMEOUT))
        };
        let stream = address.to_socket_addrs()?.fold(unknown, connect)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(CHANGE_TIMEOUT))?;
        Ok(Self {
            address: address.to_owned(),
            input: TBinaryInputProtocol::new(BufReader::new(stream.try_clone()?), true),
            output: TBinaryOutputProtocol::new(BufWriter::new(stream.try_clone()?), true),
            stream,
        })
    }

    pub(super) fn call(&mut self, method: &str, arguments: &Struct) -> Result<Outcome, Failure> {
        self.exchange(method, arguments).map_err(|error| {
            // What is still on its way would be taken for the next call's reply.
            drop(self.stream.shutdown(std::net::Shutdown::Both));
            let cause = match &error {
                thrift::Error::Transport(error) => {
                    format!("the server hung up or stayed silent ({})", error.message)
                }
                thrift::Error::Protocol(error) => {
                    format!("this is no Hive metastore's reply ({})", error.message)
                }
                thrift::Error::Application(error) => first_line(&error.message),
                thrift::Error::User(error) => error.to_string(),
            };
            Failure::new(format!("{method} at {} failed: {cause}", self.address), true)
        })
    }

    fn exchange(&mut self, method: &str, arguments: &Struct) -> thrift::Result<Outcome> {
        self.stream.set_read_timeout(Some(if method.starts_with("get_") {
            READ_TIMEOUT
        } else {
            CHANGE_TIMEOUT
        }))?;
        self.output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
        arguments.write(&mut self.output)?;
        self.output.flush()?;
        if self.input.read_message_begin()?.message_type == TMessageType::Exception {
            return Err(
                thrift::Error::read_application_error_from_in_protocol(&mut self.input)?.into()
            );
        }
        Ok(match Struct::read(&mut self.input)?.first_field() {
            None => Outcome::Returned(None),
            Some((RESULT, value)) => Outcome::Returned(Some(value.clone())),
            Some((id, exception)) => {
                let message = exception.as_struct().and_then(|exception| exception.text(FIRST));
                Outcome::Threw(
                    id,
                    format!("{method} failed: {}", first_line(message.unwrap_or_default())),
                )
            }
        })
    }

    /// Calls a method that takes one argument.
    pub(super) fn call_with(
        &mut self,
        method: &str,
        argument: impl Into<Value>,
    ) -> Result<Outcome, Failure> {
        self.call(method, &Struct::default().with(FIRST, argument))
    }

    pub(super) fn table(&mut self, database: &str, name: &str) -> Result<Option<Struct>, Failure> {
        let request = Struct::default()
            .with(table::REQUEST_DATABASE, database)
            .with(table::REQUEST_NAME, name);
        let reply = self.call_with("get_table_req", request)?.found(table::MISSING)?;
        Ok(reply.and_then(|reply| reply.child(FIRST).cloned()))
    }

    /// Replaces a table's entry. Recent servers also check `expected` in the same transaction.
    pub(super) fn alter_table(
        &mut self,
        database: &str,
        name: &str,
        new: Struct,
        expected: &str,
    ) -> Result<Outcome, Failure> {
        let settings = [
            ("DO_NOT_UPDATE_STATS", "true"),
            ("expected_parameter_key", crate::catalog::hive_layout::METADATA_LOCATION),
            ("expected_parameter_value", expected),
        ];
        // A table that is no Iceberg table has nothing to compare.
        let settings = settings.iter().take(if expected.is_empty() { 1 } else { settings.len() });
        let settings: crate::spec::Properties =
            settings.map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let arguments = Struct::default()
            .with(alter_table::DATABASE, database)
            .with(alter_table::NAME, name)
            .with(alter_table::TABLE, new)
            .with(alter_table::CONTEXT, Struct::default().with(FIRST, &settings));
        self.call("alter_table_with_environment_context", &arguments)
    }

    /// Takes the exclusive lock on a table, as every Iceberg engine does to commit.
    pub(super) fn lock(
        &mut self,
        database: &str,
        name: &str,
        patience: Duration,
    ) -> Result<Lock, Failure> {
        let component = Struct::default()
            .with(lock::COMPONENT_TYPE, Value::Int(lock::EXCLUSIVE))
            .with(lock::COMPONENT_LEVEL, Value::Int(lock::TABLE_LEVEL))
            .with(lock::COMPONENT_DATABASE, database.to_lowercase().as_str())
            .with(lock::COMPONENT_TABLE, name.to_lowercase().as_str())
            .with(lock::COMPONENT_OPERATION, Value::Int(lock::NO_TRANSACTION));
        let request = Struct::default()
            .with(lock::REQUEST_COMPONENTS, Value::structs([component]))
            .with(lock::REQUEST_USER, super::user().as_str())
            .with(
                lock::REQUEST_HOST,
                self.stream.local_addr().map(|at| at.ip().to_string()).unwrap_or_default().as_str(),
            );
        let mut reply = self.call_with("lock", request)?.found(RESULT)?.unwrap_or_default();
        let id = reply
            .get(lock::REPLY_ID)
            .cloned()
            .ok_or_else(|| "the metastore granted no lock".to_owned())?;
        let held = Lock(Struct::default().with(FIRST, id));

        let (started, mut pause) = (Instant::now(), Duration::from_millis(20));
        let failure = loop {
            match reply.get(lock::REPLY_STATE) {
                Some(Value::Int(lock::ACQUIRED)) => return Ok(held),
                Some(Value::Int(lock::WAITING)) if started.elapsed() < patience => {
                    std::thread::sleep(pause)
                }
                _ => break format!("another client holds the lock on {database}.{name}").into(),
            }
            pause = (pause * 2).min(LONGEST_LOCK_PAUSE);
            match self
                .call_with("check_lock", held.0.clone())
                .and_then(|outcome| outcome.found(RESULT))
            {
                Ok(latest) => reply = latest.unwrap_or_default(),
                Err(failure) => break failure,
            }
        };
        self.unlock(held);
        Err(failure)
    }

    /// Fails if the lock has lapsed, and otherwise renews it for minutes.
    pub(super) fn renew(&mut self, held: &Lock) -> Result<(), Failure> {
        self.call_with("heartbeat", held.0.clone())?.value().map(drop)
    }

    /// A lock left behind blocks every writer until it lapses, so a broken connection is replaced.
    pub(super) fn unlock(&mut self, held: Lock) {
        let unlock = |client: &mut Self| client.call_with("unlock", held.0.clone());
        if let Err(failure) = unlock(self)
            .or_else(|_| unlock(&mut Self::connect(std::slice::from_ref(&self.address))?))
        {
            tracing::warn!(cause = failure.message, "left a Hive lock to lapse");
        }
    }
}

/// The argument of every call about one lock.
pub(super) struct Lock(Struct);
