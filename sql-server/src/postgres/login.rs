//! The start of a connection: TLS, the startup packet and SCRAM.

use std::collections::BTreeMap;

use bytes::BufMut;
use icesql_rest::Principal;
use pgwire::api::auth::sasl::scram::ScramServerAuth;
use pgwire::messages::startup::{
    Authentication, NegotiateProtocolVersion, PasswordMessageFamily, Startup,
};
use pgwire::messages::{
    PgWireFrontendMessage as Frontend, ProtocolVersion, SslNegotiationMetaMessage as Encryption,
};

use super::Port;
use super::error::{PgError, Result, code};
use super::wire::Wire;
use crate::Shared;

const SCRAM: &str = "SCRAM-SHA-256";
const SCRAM_WITH_BINDING: &str = "SCRAM-SHA-256-PLUS";

pub(super) struct Login {
    pub(super) user: Principal,
    /// The rest of the startup packet.
    pub(super) parameters: BTreeMap<String, String>,
}

/// `None` if the client came only to cancel a statement.
pub(super) async fn log_in(port: &Port, wire: &mut Wire) -> Result<Option<Login>> {
    let (tls, mut is_encrypted) = (port.server.tls.as_ref(), false);
    loop {
        match (wire.receive_first().await?, tls) {
            (Frontend::SslNegotiation(Encryption::PostgresSsl(_)), Some(tls)) if !is_encrypted => {
                wire.output.put_u8(b'S');
                wire.flush().await?;
                let plain = std::mem::replace(wire, Wire::new(Box::new(tokio::io::empty())));
                *wire = Wire::new(tls.accept(plain.into_socket()?).await.map_err(PgError::lost)?);
                is_encrypted = true;
            }
            (
                Frontend::SslNegotiation(Encryption::PostgresSsl(_) | Encryption::PostgresGss(_)),
                _,
            ) => {
                wire.output.put_u8(b'N');
                wire.flush().await?;
            }
            // Most drivers send this without TLS.
            (Frontend::CancelRequest(request), _) => {
                port.cancel_keys.cancel(request.pid, request.secret_key.as_i32());
                return Ok(None);
            }
            (Frontend::Startup(_), Some(_)) if !is_encrypted => {
                return Err(PgError::fatal(
                    code::BAD_LOGIN,
                    "the server takes only connections with TLS; use sslmode=verify-full",
                ));
            }
            (Frontend::Startup(startup), _) => {
                return start(&port.server, wire, startup).await.map(Some);
            }
            _ => return Err(PgError::protocol("expected a startup packet")),
        }
    }
}

async fn start(server: &Shared, wire: &mut Wire, startup: Startup) -> Result<Login> {
    let mut parameters = startup.parameters;
    let extensions: Vec<_> = parameters
        .extract_if(.., |name, _| name.starts_with("_pq_."))
        .map(|(name, _)| name)
        .collect();
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        wire.send(NegotiateProtocolVersion::new(ProtocolVersion::PROTOCOL3_0.into(), extensions))?;
    }
    let name = parameters
        .remove("user")
        .ok_or_else(|| PgError::fatal(code::BAD_LOGIN, "the client named no user"))?;
    Ok(Login { user: authenticate(server, wire, &name).await?, parameters })
}

async fn authenticate(server: &Shared, wire: &mut Wire, name: &str) -> Result<Principal> {
    let mut scram = ScramServerAuth::new();
    // Some kinds of certificate define no binding.
    let can_bind = server
        .tls
        .as_ref()
        .is_some_and(|tls| scram.configure_certificate(&tls.certificate).is_ok());
    let mechanisms = if can_bind { &[SCRAM_WITH_BINDING, SCRAM][..] } else { &[SCRAM] };
    let offer = Authentication::SASL(mechanisms.iter().map(ToString::to_string).collect());
    let first = ask(wire, offer).await?.into_sasl_initial_response().map_err(PgError::protocol)?;
    if !mechanisms.contains(&first.auth_method.as_str()) {
        return Err(PgError::protocol("it chose a mechanism that was not offered"));
    }
    let (user, secret) = server.users.challenge(name);
    let refusal = || {
        PgError::fatal(
            code::BAD_PASSWORD,
            format!("password authentication failed for user \"{name}\""),
        )
    };
    let (challenge, waiting) = scram
        .on_client_first_message_with_secret(&first.data.unwrap_or_default(), secret)
        .map_err(|_| refusal())?;
    let proof = ask(wire, Authentication::SASLContinue(challenge.into())).await?;
    let signature = waiting
        .on_client_final_message(&proof.into_sasl_response().map_err(PgError::protocol)?.data);
    let (user, signature) = user.zip(signature.ok()).ok_or_else(refusal)?;
    wire.send(Authentication::SASLFinal(signature.into()))?;
    wire.send(Authentication::Ok)?;
    Ok(user)
}

async fn ask(wire: &mut Wire, question: Authentication) -> Result<PasswordMessageFamily> {
    wire.send(question)?;
    wire.flush().await?;
    match wire.receive().await?.message {
        Frontend::PasswordMessageFamily(answer) => Ok(answer),
        _ => Err(PgError::protocol("expected it to log in")),
    }
}
