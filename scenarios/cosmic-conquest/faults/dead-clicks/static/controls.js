import { draw, report } from "./view.js";

let waiting = false;

async function send(route, move) {
  if (waiting) return;
  waiting = true;
  try {
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(move) };
    const response = await fetch(`/api/game/${route}`, move && post);
    const reply = await response.json();
    response.ok ? draw(reply) : report(reply.detail);
  } catch (error) {
    report(`No word from the server (${error.message}). Reload to try again.`);
  } finally {
    waiting = false;
  }
}

send("state");
for (const sector of document.querySelectorAll("[data-sector]")) {
  sector.onclick = () => send("attack", { sector_id: sector.dataset.sector });
}
for (const button of document.querySelectorAll("[data-option]")) {
  button.onclick = () => send("answer", { option: Number(button.dataset.option) });
}
document.querySelector("#reset").onclick = () => send("reset", {});
