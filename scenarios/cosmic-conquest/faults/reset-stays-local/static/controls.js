import { draw, report } from "./view.js";

let waiting = false;
let first;

async function send(route, move) {
  if (waiting) return;
  waiting = true;
  try {
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(move) };
    const response = await fetch(`/api/game/${route}`, move && post);
    const reply = await response.json();
    first ??= reply;
    response.ok ? draw(reply) : report(reply.detail);
  } catch (error) {
    report(`No word from the server (${error.message}). Reload to try again.`);
  } finally {
    waiting = false;
  }
}

document.addEventListener("click", ({ target }) => {
  const sector = target.closest(".playing [data-state=attackable]");
  if (sector) send("attack", { sector_id: sector.dataset.sector });
  if (target.dataset.option) send("answer", { option: Number(target.dataset.option) });
  if (target.id === "reset") draw(first);
});
send("state");
