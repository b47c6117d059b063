//! Routes that no event can take. They stop no process, so that other events still flow.

use hookonce_core::values::{Glob, Name};
use hookonce_providers::TypeFit;

use super::{Config, Destination};

#[derive(Debug)]
pub struct DeadRoute {
    /// Whether the destination can get nothing at all.
    pub is_total: bool,
    pub text: String,
}

impl Config {
    pub fn dead_routes(&self) -> Vec<DeadRoute> {
        let each = self.destinations.iter();
        each.flat_map(|(name, destination)| self.dead_routes_to(name, destination)).collect()
    }

    fn dead_routes_to(&self, name: &Name, destination: &Destination) -> Vec<DeadRoute> {
        let Some(globs) = &destination.types else {
            return Vec::new();
        };
        let fit = |source: &Name, glob: &Glob| self.sources[source].type_fit(&glob.to_string());
        let best_of = |glob| destination.sources.iter().map(|source| fit(source, glob)).max();
        let is_never = |fit| matches!(fit, Some(TypeFit::Never(_)));
        let is_total = globs.iter().map(best_of).all(is_never);

        let mut routes = Vec::new();
        for source in destination.sources.iter() {
            let is_shut_out = is_never(globs.iter().map(|glob| fit(source, glob)).max());
            // A pattern need not suit every source, nor a source every pattern.
            let idle = |glob: &_| is_shut_out || best_of(*glob) != Some(TypeFit::Possible);
            for glob in globs.iter().filter(idle) {
                let (verdict, reason) = match fit(source, glob) {
                    TypeFit::Never(reason) => ("can never match", reason),
                    _ => (
                        "may never match",
                        "sends no such type that hookonce knows; check its spelling",
                    ),
                };
                let pattern = glob.to_string();
                let text = format!(
                    "destinations.{name}.types has {pattern:?}, which {verdict}: sources.{source} {reason}"
                );
                routes.push(DeadRoute { is_total, text });
            }
        }
        routes
    }
}
