void say(int number);
void relay(void) { say(1); }
