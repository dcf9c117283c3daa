int triple(int x);

kernel void use_triple(global int *value) { *value = triple(*value); }
