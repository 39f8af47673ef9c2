// What every page is given, and how it names dtypes and states.

const data = JSON.parse($("#overview").textContent);
const SHORT = new Map(data.short);

const shortDtype = (dtype) => SHORT.get(dtype) ?? dtype;
const badge = (name) => h("span.badge", {class: stateClass(name)}, `${data.states[name].mark} ${name}`);
const stateClass = (name) => name.replace(" ", "-");

/** A Response, from gzip in base64. */
function inflate(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i); // Uint8Array.from is far slower
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}
