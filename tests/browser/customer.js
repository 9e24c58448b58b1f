import assert from "node:assert/strict";
import { api, eventually, inBrowser, person, serve, withDeadMessage } from "./kit.js";

const { receiver, S, U, message } = await withDeadMessage();
const link = await api("POST", `${U}/portal_links`, { role: "admin", name: "Ada" });
const application = await serve(() => [200, `<iframe src="${link.url}#theme=dark" width="1200" height="700"></iframe>`]);
// Another site than 127.0.0.1, so the portal's cookie is a third party's.
const origin = `http://localhost:${application.port}`;

await inBrowser(async (page, errors) => {
  await page.goto(origin);
  await eventually("the browser to refuse the frame", () => errors.length);
  assert.match(errors.pop(), /frame-ancestors/);

  await api("PATCH", S, { embedOrigins: [`${origin.toUpperCase()}/`] });
  await page.goto(origin);
  const portal = page.frameLocator("iframe");
  const { follow, press, fill, see } = person(portal);
  await see("Failing");
  assert.equal(await page.frames()[1].title(), "Channels · Shopline");

  await follow("Dead letters");
  await see("Messages that were given up on");
  await follow("order.paid");
  await see("Acme is down");
  assert.equal(await portal.locator("html").getAttribute("data-theme"), "dark");
  assert.equal(await portal.getByRole("link", { name: "Open trace" }).count(), 0);

  await follow("Acme");
  await follow("Edit");
  await fill("URL", "ftp://example.invalid/");
  await press("Save changes");
  await portal.locator("#url-error").waitFor();
  await fill("URL", `${receiver.url}/fixed`);
  await press("Save changes");
  await see("saved");

  await follow("order.paid");
  await press("Resend");
  await see("Delivered", "#state");
  const [first, second] = receiver.requests;
  assert.deepEqual([second.path, second.headers["webhook-id"], second.body], ["/fixed", message.id, first.body]);
  const [last] = (await api("GET", `${S}/audit`)).data;
  assert.deepEqual([last.action, last.actor], ["message.resend", "Ada"]);

  // An open page notices that its link is gone.
  await api("DELETE", `${U}/portal_links/${link.id}`);
  await see("This session has ended");
});
