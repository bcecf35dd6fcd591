//! Results, as aligned text and as JSON.

use std::fmt;

use serde_json::{Value, json};

/// Named cells, in the order of their columns.
#[derive(Clone, Default)]
pub struct Row(Vec<(String, Value)>);

impl Row {
    pub fn with(mut self, column: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.push((column.into(), value.into()));
        self
    }

    fn get(&self, column: &str) -> Option<&Value> {
        self.0.iter().find(|(name, _)| name == column).map(|(_, value)| value)
    }

    fn json(&self) -> Value {
        self.0.iter().cloned().collect()
    }
}

pub struct Table {
    title: String,
    rows: Vec<Row>,
    means: Option<Row>,
}

impl Table {
    pub fn new(title: impl Into<String>, rows: Vec<Row>) -> Self {
        Self { title: title.into(), rows, means: None }
    }

    /// Adds the geometric mean of each column that `wanted` picks.
    pub fn with_geometric_means(self, wanted: impl Fn(&str) -> bool) -> Self {
        let mut means = Row::default();
        for column in self.columns().into_iter().filter(|column| wanted(column)) {
            let logs: Vec<f64> =
                self.rows.iter().filter_map(|row| Some(row.get(column)?.as_f64()?.ln())).collect();
            means = means.with(column, (logs.iter().sum::<f64>() / logs.len() as f64).exp());
        }
        Self { means: Some(means), ..self }
    }

    pub fn json(&self) -> Value {
        json!({
            "title": self.title,
            "rows": self.rows.iter().map(Row::json).collect::<Value>(),
            "geometric_mean": self.means.as_ref().map(Row::json),
        })
    }

    fn columns(&self) -> Vec<&str> {
        self.rows.first().iter().flat_map(|row| &row.0).map(|(name, _)| name.as_str()).collect()
    }
}

/// Floats show at least three significant digits.
fn text(cell: Option<&Value>) -> String {
    match cell {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(value) => match value.as_f64().filter(|_| value.is_f64()) {
            Some(x) => format!("{x:.*}", (2.0 - x.log10().floor()).clamp(0.0, 4.0) as usize),
            None => value.to_string(),
        },
    }
}

/// A Markdown table, padded so that it also reads in a terminal.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.columns();
        let means = self.means.clone().map(|means| means.with(columns[0], "geometric mean"));
        let mut lines = vec![String::from("|"); 2 + self.rows.len() + means.iter().len()];
        for column in columns {
            let mut cells = vec![column.to_owned()];
            cells.extend(self.rows.iter().chain(&means).map(|row| text(row.get(column))));
            let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
            let left = self.rows[0].get(column).is_some_and(Value::is_string);
            cells.insert(1, format!("{:->width$}", if left { "" } else { ":" }));
            for (line, cell) in lines.iter_mut().zip(cells) {
                *line +=
                    &if left { format!(" {cell:width$} |") } else { format!(" {cell:>width$} |") };
            }
        }
        writeln!(f, "{}\n\n{}", self.title, lines.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_ends_with_its_geometric_means() {
        let row =
            |name, ratio| Row::default().with("scene", name).with("hit", 7).with("ratio", ratio);
        let table = Table::new("Rates", vec![row("a", 0.25), row("b", 1600.0)])
            .with_geometric_means(|column| column == "ratio");
        let expected = "Rates\n\n\
            | scene          | hit | ratio |\n\
            | -------------- | --: | ----: |\n\
            | a              |   7 | 0.250 |\n\
            | b              |   7 |  1600 |\n\
            | geometric mean |     |  20.0 |\n";
        assert_eq!(table.to_string(), expected);
        assert_eq!(table.json()["rows"][1], json!({"scene": "b", "hit": 7, "ratio": 1600.0}));
    }
}
