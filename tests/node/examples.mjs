// Prints GitHub's example webhooks as [{ eventType, payload }], each payload as text.
// Some are indented and some are not, so that a sender that reformats JSON is caught.
import { createRequire } from "node:module";

const definitions = createRequire(import.meta.url)("@octokit/webhooks-examples");
const examples = definitions.flatMap(({ name, examples }) =>
  examples.map((example, index) => ({ eventType: name, payload: JSON.stringify(example, null, index % 3) })),
);
console.log(JSON.stringify(examples));
