//! A line chart of any number of points in fixed memory: each column keeps its extremes.

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

const WIDTH: u32 = 1040;
const COLUMNS: usize = 960;
const LINE: RGBColor = RGBColor(0x1f, 0x6f, 0xb2);
const GAP: RGBColor = RGBColor(0xf6, 0xd5, 0xcf);
const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xeb);

#[derive(Clone, Default)]
struct PixelColumn {
    /// The lowest and the highest point.
    extremes: Option<[(f64, f64); 2]>,
    gap: bool,
    /// Whether a gap precedes this column's points, so that no line is drawn to them.
    after_gap: bool,
}

pub struct Chart {
    start: f64,
    end: f64,
    columns: Vec<PixelColumn>,
    broken: bool,
    pub from_zero: bool,
}

impl Chart {
    pub fn new(start: f64, end: f64) -> Self {
        Self {
            start,
            end: end.max(start + 1.0),
            columns: vec![PixelColumn::default(); COLUMNS],
            broken: true,
            from_zero: false,
        }
    }

    fn column(&self, x: f64) -> usize {
        (((x - self.start) / (self.end - self.start) * COLUMNS as f64) as usize).min(COLUMNS - 1)
    }

    /// Points and gaps must be added in order of `x`.
    pub fn point(&mut self, x: f64, y: f64) {
        let index = self.column(x);
        let column = &mut self.columns[index];
        column.after_gap |= std::mem::take(&mut self.broken);
        let [low, high] = column.extremes.get_or_insert([(x, y); 2]);
        (*low, *high) =
            (if y < low.1 { (x, y) } else { *low }, if y > high.1 { (x, y) } else { *high });
    }

    pub fn gap(&mut self, from: f64, to: f64) {
        let columns = self.column(from)..=self.column(to.max(from));
        self.columns[columns].iter_mut().for_each(|column| column.gap = true);
        self.broken = true;
    }

    /// Ticks are at multiples of `unit`.
    pub fn draw(&self, height: u32, unit: f64, label: impl Fn(f64) -> String) -> Markup {
        let mut svg = String::new();
        match self.render(&mut svg, height, unit, label) {
            Ok(()) => html! { figure { (PreEscaped(svg)) } },
            Err(error) => html! { p.trouble { "The chart cannot be drawn: " (error) } },
        }
    }

    fn render(
        &self,
        svg: &mut String,
        height: u32,
        unit: f64,
        label: impl Fn(f64) -> String,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let values =
            self.columns.iter().filter_map(|column| column.extremes).flatten().map(|(_, y)| y);
        let (low, high) =
            values.fold((f64::MAX, f64::MIN), |(low, high), y| (y.min(low), y.max(high)));
        // The y axis does not always start at zero, because a cumulative counter's readings are far
        // from zero and would look flat.
        let low = if self.from_zero || low > high || (0.0..=high / 2.0).contains(&low) {
            0.0
        } else {
            low
        };
        let high = low
            + ((high - low).max(0.0) * 1.08).max(low.abs() * 1e-6)
            + if high <= low { 1.0 } else { 0.0 };
        let canvas = SVGBackend::with_string(svg, (WIDTH, height)).into_drawing_area();
        let mut chart = ChartBuilder::on(&canvas);
        chart.margin(8).margin_right(40).x_label_area_size(24).y_label_area_size(64);
        let (start, end) = (self.start / unit, self.end / unit);
        let mut chart = chart.build_cartesian_2d(start..end, low..high)?;
        let edge = |index: usize| start + (end - start) * index as f64 / COLUMNS as f64;
        let mut index = 0;
        for run in self.columns.chunk_by(|a, b| a.gap == b.gap) {
            let shade =
                Rectangle::new([(edge(index), low), (edge(index + run.len()), high)], GAP.filled());
            chart.draw_series(run[0].gap.then_some(shade))?;
            index += run.len();
        }
        let whole_units = |x: &f64| {
            if (x - x.round()).abs() < 1e-6 { label(x.round() * unit) } else { String::new() }
        };
        let mut mesh = chart.configure_mesh();
        mesh.x_labels(9).y_labels(5).max_light_lines(0).bold_line_style(GRID).axis_style(GRID);
        mesh.label_style(("sans-serif", 15)).x_label_formatter(&whole_units).draw()?;

        let filled: Vec<_> = self
            .columns
            .iter()
            .filter_map(|column| Some((column.extremes?, column.after_gap)))
            .collect();
        for run in filled.chunk_by(|_, (_, after_gap)| !after_gap) {
            let in_order =
                run.iter().flat_map(|&([a, b], _)| if a.0 <= b.0 { [a, b] } else { [b, a] });
            let points: Vec<_> = in_order.map(|(x, y)| (x / unit, y)).collect();
            chart
                .draw_series((run.len() == 1).then(|| Circle::new(points[0], 2, LINE.filled())))?;
            chart.draw_series(LineSeries::new(points, LINE))?;
        }
        Ok(canvas.present()?)
    }
}
