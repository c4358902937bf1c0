// The calls to the gateway, and the addresses of pages.

const query = (params) => new URLSearchParams(Object.entries(params).filter(([, value]) => value));

async function call(path, options) {
  try {
    const response = await fetch(`api/${path}`, options);
    if (response.ok) return await response.json();
    return Promise.reject(new Error(await response.text()));
  } catch {
    throw new Error("The gateway does not answer.");
  }
}

export const get = (path, params = {}, seconds = 30) =>
  call(`${path}?${query(params)}`, { signal: AbortSignal.timeout(seconds * 1000) });
export const post = (path, body) =>
  call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const link = (page, params = {}) => `#${page}?${query(params)}`.replace(/\?$/, "");
export const fields = (event) => (event.preventDefault(), Object.fromEntries(new FormData(event.currentTarget)));
