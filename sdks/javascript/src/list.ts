import type { Transport } from "./transport.js";

export interface Page<T> {
  data: T[];
  /** The `cursor` of the next page, if there is one. */
  nextCursor?: string | null;
}

/** A list that fetches its pages as `for await` reaches them. */
export class List<T> implements AsyncIterable<T> {
  constructor(
    private readonly transport: Transport,
    private readonly path: string,
    private readonly query: object,
  ) {}

  /** One page: the first, or the one at the list's `cursor`. */
  page(): Promise<Page<T>> {
    return this.transport.get(this.path, this.query);
  }

  async toArray(): Promise<T[]> {
    const items: T[] = [];
    for await (const item of this) items.push(item);
    return items;
  }

  async *[Symbol.asyncIterator](): AsyncIterator<T> {
    let page = await this.page();
    yield* page.data;
    while (page.nextCursor) {
      page = await this.transport.get(this.path, { ...this.query, cursor: page.nextCursor });
      yield* page.data;
    }
  }
}
