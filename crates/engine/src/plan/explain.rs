//! A plan as text.

use std::fmt::Write;

use crate::{Cardinality, Plan, Result, Value, rules};

const LONGEST_ARGUMENTS: usize = 100;

/// One step, for a report.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Outline {
    pub id: u64,
    pub name: &'static str,
    pub label: String,
    pub inputs: Vec<u64>,
    pub summary: String,
    /// Its lines in `explain`.
    pub notes: Vec<String>,
    /// Whether its elements' values differ from epoch to epoch.
    pub random: bool,
    pub batches: bool,
    /// Whether it gives its function's result for each element.
    pub maps: bool,
    pub permutes: bool,
    pub repeats: bool,
    pub caches: bool,
}

impl Plan {
    /// The steps as they were written, inputs first.
    pub fn outline(&self) -> Result<Vec<Outline>> {
        let outline = |step: &Plan| {
            let draws = step.code_draws();
            Ok(Outline {
                id: step.step.uid,
                name: step.name,
                label: step.label(),
                inputs: step.inputs.iter().map(|input| input.as_written().step.uid).collect(),
                summary: step.summary()?,
                notes: step.notes(),
                random: draws || (step.properties.random && !step.properties.permutes),
                batches: step.properties.batches,
                maps: step.properties.row_wise
                    && !step.properties.drops
                    && !step.functions.is_empty(),
                permutes: step.properties.permutes,
                repeats: step.properties.repeats,
                caches: step.properties.mixes_fully,
            })
        };
        self.steps().into_iter().map(outline).collect()
    }

    /// See [`Function::keeps_state`](crate::Function::keeps_state).
    pub(crate) fn keeps_state(&self) -> bool {
        self.functions.iter().any(|function| function.keeps_state())
    }

    fn notes(&self) -> Vec<String> {
        self.functions
            .iter()
            .flat_map(|function| function.explain())
            .chain(self.operator.explain(self))
            .collect()
    }

    /// The steps in the order in which they run. One element is made first, since that is how
    /// functions show whether they can run natively.
    pub fn explain(&self) -> Result<String> {
        let plan = rules::optimize(self)?;
        let mut text = String::new();
        let fused = self.look(|pass| {
            // An error here is the pipeline's own, and iterating raises it.
            _ = plan.first(pass);
            Ok(plan.before_stacking().first(pass).ok().flatten())
        })?;
        plan.write_steps(&mut text, "")?;
        fused.unwrap_or(Value::None).for_each_leaf(&mut |leaf| {
            if let Value::Lazy(lazy) = leaf {
                _ = writeln!(text, "fused into one pass: {}", lazy.stages().join(" -> "));
            }
        });
        if !plan.is_indexed()?
            && let Some(step) = self.steps().into_iter().find(|step| step.keeps_state())
        {
            _ = writeln!(
                text,
                "{} keeps state, so resuming runs the stream again from its start",
                step.label()
            );
        }
        Ok(text)
    }

    /// This step and those before it, back to a source or to a step with several inputs.
    fn unbranched(&self) -> impl Iterator<Item = &Plan> {
        std::iter::successors(Some(self), |plan| {
            plan.inputs.first().filter(|_| plan.inputs.len() == 1)
        })
    }

    /// The plan beneath the last `batch`, if that is worth a look for fused work.
    fn before_stacking(&self) -> &Plan {
        self.unbranched()
            .find(|plan| plan.properties.batches)
            .map_or(self, |batch| &batch.inputs[0])
    }

    fn write_steps(&self, text: &mut String, indent: &str) -> Result<()> {
        let chain: Vec<_> = self.unbranched().collect();
        for plan in chain.into_iter().rev() {
            for (number, branch) in plan.inputs.iter().enumerate().filter(|_| plan.inputs.len() > 1)
            {
                _ = writeln!(text, "{indent}input {number} of {}:", plan.name);
                branch.write_steps(text, &format!("{indent}  | "))?;
            }
            let mut arguments = plan.arguments();
            if arguments.len() > LONGEST_ARGUMENTS {
                arguments = format!(
                    "{}...",
                    &arguments[..arguments.floor_char_boundary(LONGEST_ARGUMENTS)]
                );
            }
            _ = writeln!(text, "{indent}{}({arguments})  [{}]", plan.name, plan.summary()?);
            for line in plan.notes() {
                _ = writeln!(text, "{indent}    {line}");
            }
        }
        Ok(())
    }

    /// How the step is read and how long it is, as in `indexed, 100 elements`.
    pub fn summary(&self) -> Result<String> {
        let kind = if self.is_indexed()? { "indexed" } else { "stream" };
        Ok(match self.cardinality()? {
            Cardinality::Known(1) => format!("{kind}, 1 element"),
            Cardinality::Known(len) => format!("{kind}, {len} elements"),
            Cardinality::Infinite => format!("{kind}, endless"),
            Cardinality::Unknown => kind.into(),
        })
    }
}
