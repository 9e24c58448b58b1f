//! The templates, which are built in. All end in `.html`, so all escape what they print.

use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use minijinja::{Environment, Error, UndefinedBehavior, Value, escape_formatter};

use crate::{assets, filters};

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    // Debugging would copy what a page holds, secrets too, into an error's text.
    environment.set_debug(false);
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_loader(|name| Ok(TEMPLATES.get_file(name).and_then(|file| file.contents_utf8())));
    environment.set_formatter(|out, state, value| match value.is_none() {
        true => Ok(()),
        false => escape_formatter(out, state, value),
    });
    environment.add_global("asset_version", assets::VERSION.as_str());
    filters::add_to(&mut environment);
    environment
});

pub fn render(name: &str, context: Value) -> Result<String, Error> {
    ENVIRONMENT.get_template(name)?.render(context)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_template_compiles_and_escapes() {
        let folders = TEMPLATES.dirs().chain([&TEMPLATES]);
        for file in folders.flat_map(Dir::files) {
            let name = file.path().to_str().unwrap();
            assert!(name.ends_with(".html"), "{name}");
            assert!(!file.contents_utf8().unwrap().replace(' ', "").contains("|safe"), "{name}");
            ENVIRONMENT.get_template(name).unwrap();
        }
    }
}
