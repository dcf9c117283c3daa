/* A kernel beside functions that it does not call. Both sides ask for the item's ID. */
int triple(int x) { return 3 * x; }

int own_index(void) { return get_global_id(0); }

kernel void clear(global int *values) { values[get_global_id(0)] = 0; }
