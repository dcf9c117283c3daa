/* Which drivers and devices exist: their description, and their discovery. */
#include "driver.h"

static const char default_machine[] = "discrete:ip=0x030f0007";

static struct machine {
  struct driver *drivers[MAX_DRIVERS];
  uint32_t driver_count;
} machine;

/* Reads "key=number". */
static bool read_setting(const char *text, const char *key, uint64_t *value) {
  size_t length = strlen(key);
  if (strncmp(text, key, length) || text[length] != '=' || !text[length + 1]) return false;
  char *end;
  *value = strtoull(text + length + 1, &end, 0);
  return *end == '\0';
}

static bool add_device(struct driver *driver, char *description) {
  const char *type = strsep(&description, ":");
  bool integrated = !strcmp(type, "integrated");
  if ((!integrated && strcmp(type, "discrete")) || driver->device_count == MAX_DEVICES)
    return false;
  struct device *device = CREATE(device, &driver->object);
  uint64_t id = integrated ? 0x9a49 : 0x0bd5, ip_version = 0, fp64 = 1, gpu = 1;
  device->capacity = 4ull << 30;
  device->max_allocation = 1ull << 30;
  for (const char *item; (item = strsep(&description, ":"));) {
    if (!strcmp(item, "broken"))
      device->broken = true;
    else if (!read_setting(item, "id", &id) && !read_setting(item, "ip", &ip_version) &&
             !read_setting(item, "fp64", &fp64) && !read_setting(item, "gpu", &gpu) &&
             !read_setting(item, "memory", &device->capacity) &&
             !read_setting(item, "max_allocation", &device->max_allocation))
      return false;
  }
  device->is_gpu = gpu;
  device->integrated = integrated;
  device->id = id;
  device->ip_version = ip_version;
  device->has_fp64 = fp64;
  device->index = driver->device_count++;
  driver->devices[device->index] = device;
  return true;
}

static bool add_driver(struct machine *target, char *description) {
  if (target->driver_count == MAX_DRIVERS) return false;
  struct driver *driver = CREATE(driver, NULL);
  uint64_t version = 0x01030000 | 30000;
  for (char *item; (item = strsep(&description, ","));) {
    if (!strcmp(item, "broken"))
      driver->broken = true;
    else if (strcmp(item, "empty") && !read_setting(item, "version", &version) &&
             !add_device(driver, item))
      return false;
  }
  driver->version = version;
  driver->started = now();
  driver->index = target->driver_count++;
  target->drivers[driver->index] = driver;
  return true;
}

/* Earlier drivers and devices stay valid for whoever holds them, but are no longer listed. */
bool configure_machine(const char *description) {
  struct machine described = {0};
  char *copy = strdup(description ? description : default_machine), *rest = copy;
  bool valid = true;
  if (strcmp(copy, "none"))
    for (char *item; valid && (item = strsep(&rest, ";"));)
      valid = add_driver(&described, item);
  free(copy);
  if (valid) machine = described;
  return valid;
}

/* With several drivers, loaders from 1.25 compare the driver's API version before its slot. */
ze_result_t answer_for_hidden_call(void) {
  return machine.driver_count > 1 ? ZE_RESULT_ERROR_UNSUPPORTED_VERSION
                                  : ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
}

ze_result_t zeInit(ze_init_flags_t flags) {
  ENTER();
  bool wants_gpus = flags == 0 || flags & ZE_INIT_FLAG_GPU_ONLY;
  return wants_gpus && machine.driver_count ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *handles) {
  ENTER();
  for (uint32_t i = items_to_write(count, handles, machine.driver_count); i-- > 0;)
    handles[i] = (ze_driver_handle_t)machine.drivers[i];
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGet(ze_driver_handle_t handle, uint32_t *count, ze_device_handle_t *handles) {
  ENTER();
  RESOLVE(driver, driver, handle);
  if (driver->broken) return ZE_RESULT_ERROR_DEVICE_LOST;
  for (uint32_t i = items_to_write(count, handles, driver->device_count); i-- > 0;)
    handles[i] = (ze_device_handle_t)driver->devices[i];
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetSubDevices(ze_device_handle_t handle, uint32_t *count,
                                  ze_device_handle_t *handles) {
  ENTER();
  RESOLVE(device, device, handle);
  items_to_write(count, handles, 0);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceCanAccessPeer(ze_device_handle_t handle, ze_device_handle_t peer_handle,
                                  ze_bool_t *can_access) {
  ENTER();
  RESOLVE(device, device, handle);
  RESOLVE(device, peer, peer_handle);
  *can_access = device->object.parent == peer->object.parent;
  return ZE_RESULT_SUCCESS;
}
