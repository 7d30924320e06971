//! Variance, covariance, correlation and regression.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::arrow::error::ArrowError;
use datafusion::error::Result;
use datafusion::functions_aggregate::correlation::Correlation;
use datafusion::functions_aggregate::covariance::{CovariancePopulation, CovarianceSample};
use datafusion::functions_aggregate::regr::Regr;
use datafusion::functions_aggregate::stddev::{Stddev, StddevPop};
use datafusion::functions_aggregate::variance::{VariancePopulation, VarianceSample};
use datafusion::logical_expr::AggregateUDF;

use crate::accumulators::monoid::{Accumulators, Monoid, values};

pub(crate) fn accumulators(function: &AggregateUDF) -> Option<Box<dyn Accumulators>> {
    let inner = function.inner();
    // With one argument, x and y are the same, and the covariance is the variance.
    let formula: Formula = if inner.is::<VarianceSample>() || inner.is::<CovarianceSample>() {
        |m| (m.count > 1.0).then(|| m.xy / (m.count - 1.0))
    } else if inner.is::<VariancePopulation>() || inner.is::<CovariancePopulation>() {
        |m| Some(m.xy / m.count)
    } else if inner.is::<Stddev>() {
        |m| (m.count > 1.0).then(|| (m.xx / (m.count - 1.0)).sqrt())
    } else if inner.is::<StddevPop>() {
        |m| Some((m.xx / m.count).sqrt())
    } else if inner.is::<Correlation>() {
        |m| (m.xx != 0.0 && m.yy != 0.0).then(|| m.correlation())
    } else if inner.is::<Regr>() {
        regression(function.name())?
    } else {
        return None;
    };
    Some(Box::new(Statistic(formula)))
}

pub(crate) fn is_count(function: &AggregateUDF) -> bool {
    function.inner().is::<Regr>() && function.name() == "regr_count"
}

fn regression(name: &str) -> Option<Formula> {
    Some(match name {
        "regr_slope" => |m| (m.xx != 0.0).then(|| m.xy / m.xx),
        "regr_intercept" => |m| (m.xx != 0.0).then(|| m.mean_y - m.mean_x * (m.xy / m.xx)),
        "regr_r2" => {
            |m| (m.xx != 0.0).then(|| if m.yy == 0.0 { 1.0 } else { m.correlation().powi(2) })
        }
        "regr_avgx" => |m| Some(m.mean_x),
        "regr_avgy" => |m| Some(m.mean_y),
        "regr_sxx" => |m| Some(m.xx),
        "regr_syy" => |m| Some(m.yy),
        "regr_sxy" => |m| Some(m.xy),
        _ => return None,
    })
}

/// It is asked only about one row or more.
type Formula = fn(&Moments) -> Option<f64>;

#[derive(Debug, Clone)]
struct Statistic(Formula);

/// The last three are sums of products of deviations from the means.
#[derive(Debug, Clone, Copy, Default)]
struct Moments {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Moments {
    fn correlation(&self) -> f64 {
        // One root rounds less than two, if the product is in range.
        let product = self.xx * self.yy;
        let scale =
            if product.is_normal() { product.sqrt() } else { self.xx.sqrt() * self.yy.sqrt() };
        (self.xy / scale).clamp(-1.0, 1.0)
    }
}

impl Monoid for Statistic {
    type State = Moments;

    fn rows(&self, arguments: &[ArrayRef]) -> impl Fn(usize) -> Moments {
        let ys = values::<Float64Type>(&arguments[0]);
        let xs = arguments.get(1).map_or(ys, values::<Float64Type>);
        move |row| {
            let (mean_x, mean_y) = (xs[row], ys[row]);
            // Zero, or NaN if the value is not finite.
            let (xx, yy) = (mean_x.abs() * 0.0, mean_y.abs() * 0.0);
            Moments { count: 1.0, mean_x, mean_y, xx, yy, xy: xx + yy }
        }
    }

    /// The pairwise update of Chan, Golub and LeVeque.
    fn merge(&self, state: &mut Moments, other: Moments) -> Result<(), ArrowError> {
        if state.count == 0.0 {
            *state = other;
        } else if other.count > 0.0 {
            let (dx, dy) = (other.mean_x - state.mean_x, other.mean_y - state.mean_y);
            let share = other.count / (state.count + other.count);
            let weight = state.count * share;
            state.count += other.count;
            state.mean_x += dx * share;
            state.mean_y += dy * share;
            state.xx += other.xx + dx * dx * weight;
            state.yy += other.yy + dy * dy * weight;
            state.xy += other.xy + dx * dy * weight;
        }
        Ok(())
    }

    fn results(&self, states: &[Moments]) -> Result<ArrayRef> {
        let results = states.iter().map(|state| self.0(state).filter(|_| state.count > 0.0));
        Ok(Arc::new(results.collect::<Float64Array>()))
    }

    fn encode(&self, states: &[Moments]) -> Vec<ArrayRef> {
        let parts: [fn(&Moments) -> f64; 6] =
            [|m| m.count, |m| m.mean_x, |m| m.mean_y, |m| m.xx, |m| m.yy, |m| m.xy];
        let column = |part| Arc::new(Float64Array::from_iter_values(states.iter().map(part))) as _;
        parts.into_iter().map(column).collect()
    }

    fn decode(&self, columns: &[ArrayRef]) -> impl Fn(usize) -> Moments {
        let parts: [_; 6] = std::array::from_fn(|index| values::<Float64Type>(&columns[index]));
        move |row| {
            let [count, mean_x, mean_y, xx, yy, xy] = parts.map(|part| part[row]);
            Moments { count, mean_x, mean_y, xx, yy, xy }
        }
    }
}
