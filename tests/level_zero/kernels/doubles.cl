kernel void halve(global double *value) { *value *= 0.5; }
