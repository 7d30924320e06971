//! Named windows, written out where they are used. DataFusion ignores the `w` of `OVER (w ORDER BY x)`.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Ident, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType,
};

use super::Binder;
use crate::sql::error::error_at;
use crate::sql::names;

impl Binder {
    /// Adds the windows of a WINDOW clause to the scope. Each may build on an earlier one.
    pub(super) fn define_windows(&mut self, windows: Vec<NamedWindowDefinition>) -> Result<()> {
        for NamedWindowDefinition(name, definition) in windows {
            if self.scope().windows.iter().any(|(earlier, _)| names::matches(&name, earlier)) {
                return Err(error_at(name.span, format!("window {name} is defined twice")));
            }
            let window = match definition {
                NamedWindowExpr::NamedWindow(other) => self.named_window(&other)?,
                NamedWindowExpr::WindowSpec(window) => self.whole_window(window)?,
            };
            self.scope().windows.push((name.value, window));
        }
        Ok(())
    }

    pub(super) fn write_out(&mut self, over: &mut WindowType) -> Result<()> {
        *over = WindowType::WindowSpec(match &*over {
            WindowType::NamedWindow(name) => self.named_window(name)?,
            WindowType::WindowSpec(window) => self.whole_window(window.clone())?,
        });
        Ok(())
    }

    fn named_window(&mut self, name: &Ident) -> Result<WindowSpec> {
        let windows = &self.scope().windows;
        let known = || windows.iter().map(|(name, _)| name.as_str());
        let found = windows.iter().find(|(known, _)| names::matches(name, known));
        found
            .map(|(_, window)| window.clone())
            .ok_or_else(|| names::unknown("window", name, known()))
    }

    fn whole_window(&mut self, window: WindowSpec) -> Result<WindowSpec> {
        let WindowSpec { window_name: Some(name), partition_by, order_by, window_frame } = window
        else {
            return Ok(window);
        };
        let mut base = self.named_window(&name)?;
        let overrides = !partition_by.is_empty()
            || !order_by.is_empty() && !base.order_by.is_empty()
            || window_frame.is_some() && base.window_frame.is_some();
        if overrides {
            let message =
                format!("only an ORDER BY or a frame that window {name} lacks can be added to it");
            return Err(error_at(name.span, message));
        }
        base.order_by.extend(order_by);
        Ok(WindowSpec { window_frame: window_frame.or(base.window_frame), ..base })
    }
}
