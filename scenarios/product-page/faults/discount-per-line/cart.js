// A cart is a Map from variant to quantity. It is saved in the form of a shared link, so one reader guards both.

export const count = (cart) => [...cart.values()].reduce((sum, quantity) => sum + quantity, 0);

export const write = (cart) => [...cart].map(([variant, quantity]) => `${variant.sku}:${quantity}`).join();

export function read(text, variants) {
  const cart = new Map();
  for (const [sku, written] of text.split(",").map((line) => line.split(":"))) {
    const [variant, quantity] = [variants.find((it) => it.sku === sku), Number(written)];
    if (variant?.stock && Number.isInteger(quantity) && quantity > 0) {
      cart.set(variant, Math.min(variant.stock, (cart.get(variant) ?? 0) + quantity));
    }
  }
  return cart;
}

export function totals(cart) {
  const subtotal = [...cart].reduce((sum, [variant, quantity]) => sum + variant.price * quantity, 0);
  const discount = [...cart.values()].some((quantity) => quantity >= 3) ? Math.round((subtotal * 15) / 100) : 0;
  const shipping = cart.size === 0 || subtotal - discount >= 12000 ? 0 : 795;
  return { subtotal, discount, shipping, total: subtotal - discount + shipping };
}
