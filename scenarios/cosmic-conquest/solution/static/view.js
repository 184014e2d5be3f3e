const $ = (selector) => document.querySelector(selector);
const planet = (id) => $(`[data-sector="${id}"]`);
const stateOf = (sector) => (sector.held ? "held" : sector.attackable ? "attackable" : "locked");
let sectors = [];

function drawPlanet(sector, index) {
  const button = planet(sector.id) ?? $("#map").appendChild(document.createElement("button"));
  Object.assign(button.dataset, { sector: sector.id, state: stateOf(sector) });
  button.style.cssText = `--x: ${sector.x}%; --y: ${sector.y}%; --hue: ${190 + index * 67}`;
  button.ariaLabel = `${sector.name}, ${stateOf(sector)}`;
  button.replaceChildren(Object.assign(document.createElement("span"), { textContent: sector.name }));
}

function drawLanes() {
  const lanes = sectors.flatMap((from) => from.neighbours.map((id) => {
    const [a, b] = [planet(from.id), planet(id)];
    const step = `${(b.offsetLeft - a.offsetLeft) / 2} ${(b.offsetTop - a.offsetTop) / 2}`;
    return `<path class="${from.held ? b.dataset.state : ""}" d="M${a.offsetLeft} ${a.offsetTop} l${step} l${step}"/>`;
  }));
  $("#lanes").innerHTML = lanes.join("");
}
new ResizeObserver(drawLanes).observe($("#map"));

function drawBattle(battle) {
  if (!battle) return $("#combat").close();
  $("#target").textContent = `Battle for ${planet(battle.sector_id).textContent}`;
  $("#hits").textContent = `Hits ${battle.hits} / 2`;
  $("#question").textContent = battle.question.text;
  battle.question.options.forEach((text, index) => ($(`[data-option="${index}"]`).textContent = text));
  if (!$("#combat").open) $("#combat").showModal();
}

export function report(text) {
  document.querySelectorAll(".report").forEach((line) => (line.textContent = text));
}

export function draw(state) {
  sectors = state.sectors;
  sectors.forEach(drawPlanet);
  drawLanes();
  drawBattle(state.battle);
  for (const gauge of ["shields", "energy"]) {
    $(`.${gauge}`).style.setProperty("--level", `${state[gauge]}%`);
    $(`.${gauge} b`).textContent = state[gauge];
  }
  const progress = `${sectors.filter((sector) => sector.held).length} of ${sectors.length} sectors held`;
  $("#status").textContent = { victory: "Victory", defeat: "Defeat" }[state.status] ?? progress;
  document.body.className = state.status;
  report(state.report);
}
