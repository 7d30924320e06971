//! A tracing span around each call to a catalog.

use std::sync::Arc;

use tracing::Instrument;

use crate::table::Catalog;

#[derive(Debug)]
pub(super) struct Traced {
    pub(super) inner: Arc<dyn Catalog>,
}

/// Records only the argument that the call is about. Others, such as properties, may hold secrets.
macro_rules! traced {
    ($this:ident, $effect:ident, $method:ident, [$($subject:ident)?], $call:expr) => {{
        let span = tracing::debug_span!(stringify!($method), catalog = $this.name() $(, name = %$subject)?);
        $call.instrument(span).await
    }};
}

delegate!(Traced, traced);
