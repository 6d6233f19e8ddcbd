//! `plan`.

use anyhow::Result;
use serde_json::json;
use undrift_embedded::Access;
use undrift_engine::Action;

use super::Context;
use crate::output::{self, Report, text};

pub async fn plan(context: &Context) -> Result<Report> {
    let backend = context.connect(Access::Read).await?;
    context.check_vaults(&backend).await?;
    let forecasts = backend.engine().preview(context.config()).await?;
    let (ignored, chosen): (Vec<_>, Vec<_>) =
        forecasts.iter().partition(|it| it.action == Action::Ignore);
    let actions: Vec<_> = chosen.iter().map(|forecast| forecast.action).collect();
    let rows = chosen.iter().map(|it| {
        [
            it.name.to_string(),
            it.action.to_string(),
            text(it.selected_by.as_ref()),
            text(it.reason.as_ref()),
        ]
    });
    let plan = if chosen.is_empty() {
        "No secret would be protected. Tag one undrift=protect, or add a [[protect]] rule."
            .to_owned()
    } else {
        let table = output::listing(["NAME", "ACTION", "BY", "REASON"], rows);
        format!("{table}\n\nPlan: {}.", output::tally(&actions))
    };
    let shown = format!("{plan} {} not protected. Nothing was changed.", ignored.len());
    let drift = actions.iter().any(|action| action.is_drift());
    Ok(Report::new(shown, json!({ "secrets": chosen, "not_protected": ignored }))?
        .with_drift(drift))
}
