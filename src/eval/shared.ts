/** Values that are made when first needed, once, and disposed of when the last that expected them is done. */
export class Shared<Value> {
  private readonly slots = new Map<string, { users: number; value?: Promise<Value> }>();

  constructor(private readonly dispose: (value: Value) => Promise<unknown>) {}

  expect(key: string): void {
    const slot = this.slots.get(key) ?? { users: 0 };
    slot.users += 1;
    this.slots.set(key, slot);
  }

  /** A failure is shared too, so that a hundred tasks do not each wait for one missing image. */
  get(key: string, make: () => Promise<Value>): Promise<Value> {
    const slot = this.slots.get(key);
    if (!slot) throw new Error(`${key} was not expected.`);
    slot.value ??= make();
    return slot.value;
  }

  async release(key: string): Promise<void> {
    const slot = this.slots.get(key);
    if (slot && --slot.users === 0) await this.drop(key);
  }

  async close(): Promise<void> {
    for (const key of this.slots.keys()) await this.drop(key);
  }

  private async drop(key: string): Promise<void> {
    const value = this.slots.get(key)?.value;
    this.slots.delete(key);
    await value?.then(this.dispose, () => {});
  }
}
