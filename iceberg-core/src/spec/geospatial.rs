//! The parameters of the types `geometry` and `geography`.

use super::Type;

const DEFAULT_CRS: &str = "OGC:CRS84";
const ALGORITHMS: [&str; 5] = ["spherical", "vincenty", "thomas", "andoyer", "karney"];

/// What a [`Type::Geospatial`] says of its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Geospatial {
    /// The coordinate reference system, unless it is the default.
    pub crs: Option<String>,
    /// How a geography's edges are interpolated. A geometry has none.
    pub algorithm: Option<String>,
}

impl Geospatial {
    /// The default algorithm of a geography.
    pub const SPHERICAL: &str = ALGORITHMS[0];

    /// Reads a type's name.
    pub fn of(name: &str) -> Self {
        let (kind, parameters) = name.split_once('(').unwrap_or((name, ""));
        let parameters = parameters.trim_end().strip_suffix(')').unwrap_or_default();
        let (crs, algorithm) = match kind.trim().eq_ignore_ascii_case("geography") {
            true => parameters
                .rsplit_once(',')
                .map_or((parameters, Some(Self::SPHERICAL)), |(crs, edges)| (crs, Some(edges))),
            false => (parameters, None),
        };
        let crs = Some(crs.trim()).filter(|crs| !crs.is_empty() && *crs != DEFAULT_CRS);
        Self {
            crs: crs.map(str::to_owned),
            algorithm: algorithm.map(|name| name.trim().to_lowercase()),
        }
    }

    /// `None` if the algorithm is unknown, or the CRS cannot stand in a type's name.
    pub fn to_type(&self) -> Option<Type> {
        let crs = self.crs.as_deref().filter(|crs| *crs != DEFAULT_CRS);
        if crs.is_some_and(|crs| crs.trim().is_empty() || crs.contains(['(', ')', ','])) {
            return None;
        }
        Some(Type::Geospatial(match (crs, self.algorithm.as_deref()) {
            (None, None) => "geometry".into(),
            (Some(crs), None) => format!("geometry({crs})"),
            (None, Some(Self::SPHERICAL)) => "geography".into(),
            (crs, Some(edges)) if ALGORITHMS.contains(&edges) => {
                format!("geography({}, {edges})", crs.unwrap_or(DEFAULT_CRS))
            }
            _ => return None,
        }))
    }

    /// The CRS, also if it is the default.
    pub fn crs_name(&self) -> &str {
        self.crs.as_deref().unwrap_or(DEFAULT_CRS)
    }
}
