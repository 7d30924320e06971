//! Who may log in.

use icesql_rest::{Logins, Principal};
use pgwire::api::auth::sasl::scram::{ScramSecret, gen_salted_password};
use rand::distr::{Alphanumeric, SampleString};
use ring::digest::{Digest, SHA256, digest};
use ring::hmac;
use subtle::ConstantTimeEq;

use crate::{Error, User};

const SCRAM_ITERATIONS: usize = 4096;

/// A password that cannot be guessed, and needs no quoting.
pub fn random_password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 24)
}

pub(crate) struct Users {
    accounts: Vec<Account>,
    /// Gives each name its salt, so that an unknown name looks like any other.
    salts: hmac::Key,
}

struct Account {
    principal: Principal,
    digest: Digest,
    salted_password: Vec<u8>,
}

impl Users {
    pub(crate) fn new(users: Vec<User>) -> Result<Self, Error> {
        let salts = hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>());
        let mut known = Self { accounts: Vec::new(), salts };
        for User { name, password, read_only } in users {
            let problem = if password.is_empty() {
                format!("user {name} has no password")
            } else if known.named(&name).is_some() {
                format!("there are two users named {name}")
            } else if let Some(other) = known.with_password(&password) {
                format!(
                    "users {} and {name} need different passwords, since a password is also a token",
                    other.name
                )
            } else {
                known.accounts.push(Account {
                    digest: digest(&SHA256, password.as_bytes()),
                    salted_password: gen_salted_password(
                        &password,
                        &known.salt(&name),
                        SCRAM_ITERATIONS,
                    ),
                    principal: Principal { name, read_only },
                });
                continue;
            };
            return Err(Error::Options(problem));
        }
        Ok(known)
    }

    fn named(&self, name: &str) -> Option<&Account> {
        self.accounts
            .iter()
            .find(|account| account.principal.name.to_lowercase() == name.to_lowercase())
    }

    fn salt(&self, name: &str) -> Vec<u8> {
        hmac::sign(&self.salts, name.to_lowercase().as_bytes()).as_ref()[..16].to_vec()
    }

    /// The user of this name, if any, and what a client must prove that it knows.
    pub(crate) fn challenge(&self, name: &str) -> (Option<Principal>, ScramSecret) {
        let account = self.named(name);
        let unknowable = || rand::random::<[u8; 32]>().to_vec();
        let salted_password =
            account.map_or_else(unknowable, |account| account.salted_password.clone());
        let secret = ScramSecret::verifier_from_salted_password(
            self.salt(name),
            salted_password,
            SCRAM_ITERATIONS,
        );
        (account.map(|account| account.principal.clone()), secret)
    }
}

impl Logins for Users {
    fn with_password(&self, password: &str) -> Option<Principal> {
        let given = digest(&SHA256, password.as_bytes());
        let fits = |account: &&Account| account.digest.as_ref().ct_eq(given.as_ref()).into();
        self.accounts.iter().find(fits).map(|account| account.principal.clone())
    }
}
