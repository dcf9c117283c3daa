global int counter = 5;

kernel void saxpy(float a, global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    if (i < n)
        y[i] += a * x[i];
}

/* Each group of 64 adds up its part in local memory. */
kernel void sum(global const int *values, global int *total) {
    local int part[64];
    size_t item = get_local_id(0);
    part[item] = values[get_global_id(0)];
    for (size_t stride = get_local_size(0) / 2; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < stride)
            part[item] += part[item + stride];
    }
    if (item == 0)
        atomic_add(total, part[0]);
}

kernel void reverse(global int *values, local int *copy) {
    size_t item = get_local_id(0);
    copy[item] = values[item];
    barrier(CLK_LOCAL_MEM_FENCE);
    values[item] = copy[get_local_size(0) - 1 - item];
}

kernel void count(int step) { counter += step; }

kernel void geometry(global int *out) {
    for (int axis = 0; axis < 3; axis++) {
        out[axis] = get_num_groups(axis);
        out[3 + axis] = get_local_size(axis);
    }
}

kernel void scalars(global long *out, char a, short b, int c, long d, global int *optional) {
    out[0] = a;
    out[1] = b;
    out[2] = c;
    out[3] = d;
    out[4] = optional == 0;
}

kernel __attribute__((reqd_work_group_size(8, 1, 1))) void eights(global int *out) {
    *out = get_local_size(0);
}

kernel void by_vector(global float *out, float2 pair) { *out = pair.x; }
