//! One model's parameters, fitted to priced calls.

use super::Statistic;
use super::matching::CallSchedule;
use super::model::{CostModel, GAMMA, LinkKind, ModelParameter, ParameterLayout};
use super::price::{link, price};
use super::solve::{Solution, solve};

/// Where Hockney's search begins: a microsecond, and 10 GB/s.
const FIRST_GUESS: (f64, f64) = (1.0, 1e-4);

/// A call with its measured time.
pub type TrainingCall<'a> = (&'a CallSchedule, f64);

/// What the calls that a fit sees can tell it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coverage {
    pub links: [bool; 2],
    pub reductions: bool,
    longest_message: u64,
}

impl Coverage {
    fn of(examples: &[TrainingCall]) -> Self {
        let mut seen = Self::default();
        for (job, _) in examples {
            for message in job.trace.stretches.iter().flat_map(|it| &it.0.messages) {
                seen.links[link(&job.placement, message) as usize] = true;
                seen.reductions |= message.reduces;
                seen.longest_message = seen.longest_message.max(message.bytes);
            }
        }
        seen
    }
}

#[derive(Clone, Debug)]
pub struct NetworkCosts {
    form: ParameterLayout,
    statistic: Statistic,
    pub coverage: Coverage,
    pub solution: Solution,
}

impl NetworkCosts {
    /// Fits each of `models`, starting from Hockney's parameters.
    pub fn fit(models: &[CostModel], examples: &[TrainingCall], statistic: Statistic) -> Vec<Self> {
        let coverage = Coverage::of(examples);
        let times: Vec<_> = examples.iter().map(|it| it.1).collect();
        let fit = |model, gamma, [within, between]: [(f64, f64); 2]| {
            let form = ParameterLayout::new(model, coverage.longest_message);
            let path =
                |index: usize, values: &[f64]| price(examples[index].0, form, values, statistic);
            let [within, between] = [within, between].map(|it| form.guesses(it.0, it.1));
            let from =
                |(within, between)| solve(&times, &[vec![gamma], within, between].concat(), path);
            let solutions = within.into_iter().zip(between).map(from);
            let solution = solutions.min_by(|a, b| a.loss.total_cmp(&b.loss));
            let solution = solution.expect("every model has a first guess");
            Self {
                form,
                statistic,
                coverage,
                solution,
            }
        };

        let hockney = fit(CostModel::Hockney, FIRST_GUESS.1, [FIRST_GUESS; 2]);
        let values = &hockney.solution.values;
        let lines = LinkKind::ALL.map(|link| hockney.form.places(link).start);
        let lines = lines.map(|alpha| (values[alpha], values[alpha + 1]));
        let fitted = models.iter().map(|&model| match model {
            CostModel::Hockney => hockney.clone(),
            _ => fit(model, values[GAMMA], lines),
        });
        fitted.map(Self::without_guesses).collect()
    }

    /// A kind of link that was not seen is priced as the other, and unseen reductions as free.
    fn without_guesses(mut self) -> Self {
        let [within, between] = LinkKind::ALL.map(|link| self.form.places(link));
        match self.coverage.links {
            [true, false] => self.solution.values.copy_within(within, between.start),
            [false, true] => self.solution.values.copy_within(between, within.start),
            _ => {}
        }
        if !self.coverage.reductions {
            self.solution.values[GAMMA] = 0.0;
        }
        self
    }

    /// In microseconds.
    pub fn time(&self, job: &CallSchedule) -> f64 {
        let values = &self.solution.values;
        price(job, self.form, values, self.statistic).time(values)
    }

    /// The parameters that the fit had any evidence for.
    pub fn parameters(&self) -> Vec<ModelParameter> {
        let parameter = |at: usize, (name, unit), link| ModelParameter {
            name,
            link,
            value: self.solution.values[at],
            unit,
            determined: self.solution.determined[at],
        };
        let seen = LinkKind::ALL.into_iter();
        let seen = seen.filter(|&it| self.coverage.links[it as usize]);
        let of_link = |link| {
            let named = self.form.places(link).zip(self.form.names());
            named.map(move |(at, name)| parameter(at, name, Some(link)))
        };
        let gamma = parameter(GAMMA, ("gamma".into(), "us/B"), None);
        let gamma = self.coverage.reductions.then_some(gamma);
        seen.flat_map(of_link).chain(gamma).collect()
    }
}
