import { expect, test } from 'vitest';
import { hideLogins } from '../../shared/runtime/url-login.js';

test.each([
  ['https://me:hush@host/a.zip?x=1', 'me:hush'],
  ['HTTP://me@lab.org:hu@sh@host:8080/a@b', 'me@lab.org:hu@sh'],
  ['https://a-token@host/a', 'a-token'],
  ['https://:hush@[::1]:8080/a', ':hush'],
  ['postgres://me:hush@host/db', 'me:hush'],
  ['ftp://me:hu/s#h@host/a', 'me:hu/s#h'],
  ['pipe:curl -s https://me:hush@host/{0..9}.tar', 'me:hush'],
])('the login of %s is hidden', (url, login) => {
  expect(hideLogins(url)).toBe(url.replace(login, '***'));
});

test.each([
  'https://host:8080/@me/a?mail=me@host',
  'https://[::1]:8080/a@b',
  'hf://datasets/me/set@v1',
  'abfss://container@account/a',
  's3://bucket/12:30@noon',
  // Its host is the first, which a reviewer must see.
  'https://first.example:443\\@second.example/a',
])('%s has no login', (url) => {
  expect(hideLogins(url)).toBe(url);
});
