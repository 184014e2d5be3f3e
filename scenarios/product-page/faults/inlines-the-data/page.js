import { count, read, totals, write } from "./cart.js";

const $ = (selector, root = document) => root.querySelector(selector);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const money = (cents) => (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" });

const product = {
  "name": "Halden field lantern",
  "description": "A warm, dimmable light for tents, boats and power cuts. It charges your phone, shrugs off rain, and comes apart with one screwdriver when its battery finally tires.",
  "facts": [
    {"label": "Light", "value": "5 to 600 lumens, 2700 K"},
    {"label": "Battery", "value": "Up to 180 hours, replaceable"},
    {"label": "Weather", "value": "IP67: dustproof and waterproof"},
    {"label": "Spare part", "value": "HALDEN_BATTERY_MODULE_21700_5000MAH_REV_C"}
  ],
  "finishes": [{"id": "moss", "name": "Moss"}, {"id": "ember", "name": "Ember"}, {"id": "slate", "name": "Slate"}],
  "sizes": [{"id": "small", "name": "Small"}, {"id": "large", "name": "Large"}],
  "variants": [
    {"sku": "HL-MS", "finish": "moss", "size": "small", "price": 4490, "stock": 40},
    {"sku": "HL-ML", "finish": "moss", "size": "large", "price": 6450, "stock": 12},
    {"sku": "HL-ES", "finish": "ember", "size": "small", "price": 4690, "stock": 7},
    {"sku": "HL-EL", "finish": "ember", "size": "large", "price": 6650, "stock": 2},
    {"sku": "HL-SS", "finish": "slate", "size": "small", "price": 4490, "stock": 5},
    {"sku": "HL-SL", "finish": "slate", "size": "large", "price": 6450, "stock": 0}
  ]
};
const choices = { finish: product.finishes, size: product.sizes };
const address = new URLSearchParams(location.search);
const cart = read(address.get("cart") ?? localStorage.getItem("cart") ?? "", product.variants);
const fields = $("form").elements;
const chosen = () => product.variants.find((it) => Object.keys(choices).every((key) => $(`[name=${key}]:checked`).value === it[key]));
const left = (variant) => variant.stock - (cart.get(variant) ?? 0);
let opener;

function change(variant, by) {
  cart.set(variant, (cart.get(variant) ?? 0) + by);
  if (cart.get(variant) === 0) cart.delete(variant);
  draw();
}

// Lines are updated in place, so that their buttons keep the focus.
function drawLine(variant) {
  let line = $(`[data-sku="${variant.sku}"]`);
  if (!cart.has(variant)) return line?.remove();
  line ??= $("#cart ul").appendChild($("template").content.firstElementChild.cloneNode(true));
  line.dataset.sku = variant.sku;
  $("b", line).textContent = Object.entries(choices).map(([key, all]) => all.find((it) => it.id === variant[key]).name).join(", ");
  $(".quantity", line).textContent = cart.get(variant);
  $(".fewer", line).onclick = () => change(variant, -1);
  $(".more", line).onclick = () => change(variant, 1);
  $(".more", line).disabled = left(variant) === 0;
}

function draw() {
  const variant = chosen();
  $("#price").textContent = money(variant.price);
  $("#stock").textContent = left(variant) > 5 ? "In stock" : left(variant) ? `Only ${left(variant)} left` : "Sold out";
  $("#add").disabled = left(variant) === 0;
  $("#count").textContent = count(cart);
  product.variants.forEach(drawLine);
  for (const [name, cents] of Object.entries(totals(cart))) $(`#${name}`).textContent = money(cents);
  localStorage.setItem("cart", write(cart));
  history.replaceState(null, "", `?finish=${variant.finish}&size=${variant.size}`);
}

function openCart(button) {
  opener = button;
  $("#cart").showModal();
}

$("h1").textContent = product.name;
$("#description").textContent = product.description;
for (const fact of product.facts) {
  $("#facts").append(make("dt", { textContent: fact.label }), make("dd", { textContent: fact.value }));
}
for (const [name, options] of Object.entries(choices)) {
  const first = options.find((option) => option.id === address.get(name)) ?? options[0];
  for (const option of options) {
    const radio = make("input", { type: "radio", name, value: option.id, checked: option === first });
    $(`#${name}`).appendChild(make("label")).append(radio, option.name);
  }
  $(`#${name}`).onchange = () => {
    $("#problem").textContent = "";
    draw();
  };
}
$("form").onsubmit = (event) => {
  event.preventDefault();
  const [quantity, most] = [Number(fields.quantity.value), left(chosen())];
  const isValid = Number.isInteger(quantity) && quantity >= 1 && quantity <= most;
  $("#problem").textContent = isValid ? "" : `Choose 1 to ${most}`;
  if (!isValid) return;
  change(chosen(), quantity);
  openCart($("#add"));
};
$("#open-cart").onclick = () => openCart($("#open-cart"));
$("#close-cart").onclick = () => $("#cart").close();
$("#cart").onclose = () => (opener.disabled ? $("#open-cart") : opener).focus();
draw();
$("section").hidden = false;
