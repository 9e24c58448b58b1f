//! Adds to the OpenAPI document what is the same for every route.

use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, Required, ResponseBuilder, SecurityRequirement};
use utoipa::{PartialSchema, ToSchema};

use super::Routes;
use super::problem::ProblemDocument;

fn operations(document: &mut OpenApi) -> impl Iterator<Item = (&str, &mut Operation)> {
    document.paths.paths.iter_mut().flat_map(|(path, item)| {
        let methods = [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete];
        methods.into_iter().flatten().map(|operation| (path.as_str(), operation))
    })
}

/// Routes that serve a user also serve a whole service, where they need ids of their own.
pub fn for_whole_service(mut routes: Routes) -> Routes {
    for (_, operation) in operations(routes.get_openapi_mut()) {
        operation.operation_id.iter_mut().for_each(|id| id.push_str("_in_service"));
    }
    routes
}

pub fn complete(mut document: OpenApi) -> OpenApi {
    document.info = Info::new("Setline", env!("CARGO_PKG_VERSION"));
    document.info.description = Some(
        "Requests may spell fields in camelCase or snake_case. \
         Each `/channels` route of a user also answers at `/subscriptions`."
            .into(),
    );
    let components = document.components.get_or_insert_default();
    components.schemas.insert(ProblemDocument::name().into(), ProblemDocument::schema());
    components.add_security_scheme("apiKey", SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("x-api-key"))));
    components.add_security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    document.security = Some(["apiKey", "bearer"].map(|scheme| SecurityRequirement::new(scheme, [""; 0])).into());

    let problem = ResponseBuilder::new()
        .description("A refusal that names its cause. 429 and 503 come with `Retry-After`.")
        .content("application/problem+json", Content::new(Some(Ref::from_schema_name(ProblemDocument::name()))))
        .build();
    for (path, operation) in operations(&mut document) {
        operation.responses.responses.insert("default".into(), problem.clone().into());
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let in_path = names.map(|name| {
            let named = matches!(name, "service" | "user" | "eventType" | "channel");
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path).required(Required::True);
            parameter
                .description(Some(if named { "Its id or its name" } else { "Its id" }))
                .schema(Some(String::schema()))
                .build()
                .into()
        });
        operation.parameters.get_or_insert_default().splice(0..0, in_path);
    }
    document
}
