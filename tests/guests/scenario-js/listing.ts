// Resources, prompts, completion, and lists that change.

import * as toolpen from "toolpen";
import { complete, prompt, resource, store, tool } from "toolpen";
import { z } from "zod";

resource(
  "scenario://text",
  { name: "text", title: "Text", description: "A fixed text.", mimeType: "text/plain" },
  () => "Some text.",
);

resource("scenario://bytes", { name: "bytes", mimeType: "application/octet-stream" }, () => Uint8Array.of(7, 8, 9));

resource("scenario://data", { name: "data" }, () => ({ count: 3 }));

resource("scenario://notes/{title}", { name: "note", mimeType: "text/plain" }, ({ title }) => {
  const note = store.get(`note:${title}`);
  if (note === undefined) throw new toolpen.NotFound(`There is no note ${title}.`);
  return note;
});

tool("save_note", { input: z.object({ title: z.string(), text: z.string() }) }, ({ title, text }) => {
  store.set(`note:${title}`, text);
  toolpen.resourceChanged(`scenario://notes/${title}`);
});

complete("scenario://notes/{title}", "title", (typed) => {
  return store.keys().flatMap((key) => (key.startsWith(`note:${typed}`) ? key.slice("note:".length) : []));
});

const Destination = z.object({ city: z.string().describe("Where to go."), country: z.string().optional() });

prompt("visit", { title: "Visit", description: "Asks about a city.", input: Destination }, ({ city, country }) => {
  return `Tell me about ${country ? `${city}, ${country}` : city}.`;
});

complete("visit", "city", (typed, { country }) => {
  const countries = Object.entries({ Paris: "France", Parma: "Italy", Rome: "Italy" });
  return countries.flatMap(([city, cityCountry]) =>
    city.startsWith(typed) && (country ?? cityCountry) === cityCountry ? city : [],
  );
});

prompt("conversation", {}, () => [
  toolpen.user(toolpen.image(Uint8Array.of(1, 2, 3), "image/png")),
  toolpen.assistant("A fine picture."),
]);

tool("unlock", {}, () => {
  store.set("unlocked", true);
  toolpen.listChanged();
});

const when = () => store.get("unlocked") === true;

tool("hidden", { when }, () => "Found.");
resource("scenario://hidden", { name: "hidden", when }, () => "Found.");
prompt("hidden", { when }, () => "Found.");
