//! Catalogs and storage. The tests under `services` need servers: `tests/services/run.py` runs them.

#[macro_use]
mod conformance;
mod faltering;
mod fixture;
mod folders;
mod hadoop;
mod jdbc;
mod mocks;
mod opening;
mod own_server;
#[cfg(feature = "aws")]
mod personalities;
mod planning;
mod rest;
mod servers;
mod services;
mod stores;
mod transactions;

use self::fixture::Site;

conformance!(memory, Site::memory());
conformance!(folder, Site::folder());
conformance!(hadoop_folders, Site::hadoop());
conformance!(sqlite_v0, Site::sqlite_v0());
conformance!(rest_mock, mocks::rest::RestMock::strict().site());
